"""Workers and relays say every two seconds that they are there, and what they hold."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from llmspool.db.database import Database
from llmspool.runtime.loops import DATABASE_AWAY, Loop

BEAT_SECONDS = 2
SILENT_SECONDS = 3.5 * BEAT_SECONDS  # Then it counts as killed or frozen.
REMEMBER_SECONDS = 900
GOODBYE_SECONDS = 1


class Presence(BaseModel):
    """It is stored as JSON, which other releases read too, so every field needs a default."""

    name: str = ""
    silent_seconds: float = 0

    @property
    def alive(self) -> bool:
        return self.silent_seconds < SILENT_SECONDS


class Relay(Presence):
    kafka_silent_seconds: float = 0


class Worker(Presence):
    slots: int = 0
    busy_slots: int = 0
    webhook_slots: int = 0
    busy_webhook_slots: int = 0
    short_of_slots: list[str] = []  # Models with tasks that wait for nothing else.
    short_of_memory: bool = False
    stopping: bool = False
    in_group: bool = False
    # By topic and partition, the next offset that it will read; -1 before its first message.
    positions: dict[str, dict[int, int]] = {}
    idle_seconds: dict[str, dict[int, int]] = {}  # For how long it has wanted more of each, and got none.
    full_topics: list[str] = []  # It has stopped reading these until it has room.
    rebalances: list[float] = []  # How many seconds ago each of the last few was.
    settled_seconds: float = 0  # Since it last gained or lost partitions.

    @property
    def free_slots(self) -> int:
        return 0 if self.stopping else max(self.slots - self.busy_slots, 0)


async def stay_present(db: Database, role: Literal["worker", "relay"], report: Callable[[], Presence]) -> None:
    """Runs until it is cancelled, and then signs off."""
    who = {"role": role, "name": f"{socket.gethostname()}:{os.getpid()}"}

    async def beat() -> None:
        await db.fetch(
            """
            INSERT INTO llmspool.presence (role, name, report) VALUES (%(role)s, %(name)s, %(report)s)
            ON CONFLICT (role, name) DO UPDATE SET seen_at = now(), report = excluded.report RETURNING 1
            """,
            who | {"report": report().model_dump_json(exclude_defaults=True)},
        )

    try:
        await Loop("report presence", beat, interval=BEAT_SECONDS).run()
    finally:
        with contextlib.suppress(TimeoutError, *DATABASE_AWAY):
            async with asyncio.timeout(GOODBYE_SECONDS):
                await db.fetch(
                    "DELETE FROM llmspool.presence WHERE (role, name) = (%(role)s, %(name)s) RETURNING 1", who
                )


async def forget_the_silent(db: Database) -> None:
    await db.fetch(
        f"DELETE FROM llmspool.presence WHERE seen_at < now() - interval '{REMEMBER_SECONDS} seconds' RETURNING 1"
    )
