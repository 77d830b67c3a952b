"""Diagnoses now and then, and announces what has changed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from uuid_utils import uuid7

from llmspool.db.database import Transaction
from llmspool.deliveries.create import Event, create_deliveries
from llmspool.diagnosis.diagnoser import DEFAULT_WINDOW_SECONDS, Diagnoser
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.model_reading import with_reading
from llmspool.outbox.store import Outgoing, enqueue
from llmspool.settings import SettingError
from llmspool.spool import Spool
from llmspool.telemetry import log
from llmspool.tenants.manage import insert_tenant
from llmspool.tenants.names import DEFAULT_TENANT

ROUNDS_TO_RESOLVE = 3  # So that trouble that comes and goes is announced once.


class Announcement(BaseModel):
    findings: list[Finding] = Field(description="All that hold now, the likeliest first.")
    new: list[str] = Field(description="Those not announced before, each as its cause, model and subject.")
    resolved: list[str] = Field(description="Those announced before that have ended, named in the same way.")
    reading: str | None = Field(description="A model's view of the evidence. It may be wrong.")


class FindingsEvent(BaseModel):
    """What the scheduled diagnosis sends to its topic and its webhook."""

    v: Literal[1]
    id: str = Field(description="The same if the event arrives twice.")
    type: Literal["diagnosis.findings"]
    timestamp: datetime
    data: Announcement


class Memory(BaseModel):
    announced_at: float = 0
    absences: dict[str, int] = {}  # For each finding that was announced, the rounds since it was last seen.


class News(NamedTuple):
    new: list[str]
    resolved: list[str]
    worth_telling: bool
    memory: Memory


def compare(memory: Memory, findings: Sequence[Finding], now: float, repeat_seconds: float) -> News:
    present = dict.fromkeys((finding.key for finding in findings), 0)
    absences = {key: rounds + 1 for key, rounds in memory.absences.items()} | present
    new = [key for key in present if key not in memory.absences]
    resolved = [key for key, rounds in absences.items() if rounds >= ROUNDS_TO_RESOLVE]
    worth_telling = bool(new or resolved or (present and now - memory.announced_at >= repeat_seconds))
    kept = {key: rounds for key, rounds in absences.items() if key not in resolved}
    return News(
        new, resolved, worth_telling, Memory(announced_at=now if worth_telling else memory.announced_at, absences=kept)
    )


class Schedule:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._diagnoser = Diagnoser(spool)
        self._topic, url = spool.settings.diagnosis_topic, spool.settings.diagnosis_webhook_url
        if self._topic in spool.topics.internal:
            raise SettingError(f"LLMSPOOL_DIAGNOSIS_TOPIC: {self._topic} carries other messages of llmspool's")
        try:
            self._url = url and spool.guard.check_url(url.get_secret_value())
        except ValueError as error:
            raise SettingError(f"LLMSPOOL_DIAGNOSIS_WEBHOOK_URL: {error}") from None

    async def run_if_due(self) -> None:
        """Of all the relays, one takes each round."""
        spool, settings = self._spool, self._spool.settings
        taken = await spool.db.fetch(
            """
            INSERT INTO llmspool.diagnosis_schedule AS schedule (name, due_at)
            VALUES ('findings', now() + %(interval)s * interval '1 second')
            ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at WHERE schedule.due_at <= now()
            RETURNING state::text, date_part('epoch', now())
            """,
            {"interval": settings.diagnosis_interval_seconds},
        )
        if not taken:
            return
        [(stored, now)] = taken
        diagnosis = await self._diagnoser.diagnose(max(DEFAULT_WINDOW_SECONDS, 2 * settings.diagnosis_interval_seconds))
        if diagnosis.evidence.database_error:  # What it could not see would pass for resolved.
            return
        news = compare(Memory.model_validate_json(stored), diagnosis.findings, now, settings.diagnosis_repeat_seconds)
        if news.new and settings.diagnosis_model:
            diagnosis = await with_reading(spool, diagnosis)
        async with spool.db.transaction() as tx:
            # If this round was so slow that a later one has spoken, it keeps quiet.
            still_ours = await tx.execute(
                "UPDATE llmspool.diagnosis_schedule SET state = %(new)s WHERE name = 'findings' AND state = %(old)s",
                {"new": news.memory.model_dump_json(), "old": stored},
            )
            if still_ours and news.worth_telling:
                told = Announcement(
                    findings=diagnosis.findings, new=news.new, resolved=news.resolved, reading=diagnosis.reading
                )
                await self._announce(tx, told)

    async def _announce(self, tx: Transaction, told: Announcement) -> None:
        event = FindingsEvent(v=1, id=str(uuid7()), type="diagnosis.findings", timestamp=datetime.now(UTC), data=told)
        body = event.model_dump_json().encode()
        if self._topic:  # One key, so that they stay in order.
            await enqueue(tx, [Outgoing(self._topic, "diagnosis", body, {"content-type": "application/json"})])
        if self._url:
            await insert_tenant(tx, DEFAULT_TENANT)  # Its secret signs them, and no API may have started yet.
            await create_deliveries(tx, self._spool.topics, [Event(DEFAULT_TENANT, self._url, event.type, body)])
        log.warning("diagnosis", findings=[finding.key for finding in told.findings], resolved=told.resolved)
