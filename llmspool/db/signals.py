"""Wake-ups between processes, over NOTIFY. They only save time: every listener also polls."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum

from llmspool.db.connections import Pool
from llmspool.runtime.loops import DATABASE_AWAY, Loop
from llmspool.telemetry import log

# NOTIFY takes a lock on the whole cluster as it commits, so it is sent apart from the work, and coalesced.
PACE = 0.01
HINT_LENGTH = 8
HINTS_PER_PAYLOAD = 800  # A payload holds under 8,000 bytes.


class Signal(StrEnum):
    OUTBOX_FILLED = "llmspool_outbox_filled"
    TASKS_ENDED = "llmspool_tasks_ended"
    CALLS_UNWANTED = "llmspool_calls_unwanted"
    ROOM_FOR_HELD = "llmspool_room_for_held"
    MODELS_CHANGED = "llmspool_models_changed"
    PIPELINES_CHANGED = "llmspool_pipelines_changed"
    BATCHES_DUE = "llmspool_batches_due"
    TENANTS_CHANGED = "llmspool_tenants_changed"


def hint(job_id: str) -> str:
    """The random end of an id: enough to tell a listener which rows are worth reading."""
    return job_id[-HINT_LENGTH:]


class Signals:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._unsent: dict[Signal, list[str]] = {}
        self._sender = Loop("signal", self.flush, interval=3600, pace=PACE)
        self.run = self._sender.run

    def send(self, signal: Signal, ids: Iterable[str] = ()) -> None:
        self._unsent.setdefault(signal, []).extend(map(hint, ids))
        self._sender.wake()

    async def flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        notices = [
            (signal.value, " ".join(hints[start : start + HINTS_PER_PAYLOAD]))
            for signal, hints in unsent.items()
            for start in range(0, len(hints) or 1, HINTS_PER_PAYLOAD)
        ]
        if notices:
            with contextlib.suppress(*DATABASE_AWAY):
                async with self._pool.connection() as connection:
                    await connection.execute(
                        "SELECT " + ", ".join(["pg_notify(%s, %s)"] * len(notices)),
                        [part for notice in notices for part in notice],
                        prepare=len(notices) <= 2,
                    )

    async def listen(self, handlers: Mapping[Signal, Callable[[list[str]], None]]) -> None:
        """Calls a signal's handler with the hints it carries, until cancelled."""

        async def listen_while_connected() -> None:
            async with await self._pool.connect_to_listen() as connection:
                # LISTEN would stay on a server connection that others use, and send the notifications to them.
                if await connection.is_pooled():
                    log.warning("polling only: behind a pooler, set LLMSPOOL_DATABASE_LISTEN_URL to PostgreSQL itself")
                    return
                await connection.execute("; ".join(f"LISTEN {signal}" for signal in handlers))
                async for notice in connection.notifies():
                    handlers[Signal(notice.channel)](notice.payload.split())

        await Loop("listen", listen_while_connected, interval=3600).run()
