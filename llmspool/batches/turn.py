"""One relay at a time works on a batch. What it saves after losing its turn is refused, so no line runs twice."""

import math
from dataclasses import dataclass, fields
from datetime import datetime

from llmspool.db.database import Database, Transaction
from llmspool.spool import Spool

JUST_SECONDS = 1
LATELY_SECONDS = 120


class Overtaken(Exception):
    pass


@dataclass(slots=True)
class Progress:
    model: str | None
    errors: bytes | None
    waiting: str | None
    overdue: bool
    last_line: int
    total: int
    taken: int
    completed: int
    failed: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None
    just_ended: float
    lately_ended: float
    moved_at: datetime


@dataclass(slots=True)
class Turn(Progress):
    id: str
    turn: int
    tenant: str
    endpoint: str
    input_file: str
    output_file: str
    error_file: str
    only_lines: bytes | None
    status: str
    in_progress_at: datetime | None
    expires_at: datetime | None
    now: datetime

    @property
    def ended(self) -> int:
        return self.completed + self.failed

    @property
    def must_stop(self) -> bool:
        return self.status == "cancelling" or (self.expires_at is not None and self.expires_at <= self.now)

    @property
    def lines_per_second(self) -> float:
        """Just now. In its first moments, `just_ended` has had only part of its time to fill."""
        seconds = (self.now - (self.in_progress_at or self.now)).total_seconds()
        return self.just_ended / JUST_SECONDS / max(1 - math.exp(-max(seconds, 0) / JUST_SECONDS), 0.25)

    def moved(self, lines_ended: int = 0) -> None:
        seconds = max((self.now - self.moved_at).total_seconds(), 0)
        self.just_ended = self.just_ended * math.exp(-seconds / JUST_SECONDS) + lines_ended
        self.lately_ended = self.lately_ended * math.exp(-seconds / LATELY_SECONDS) + lines_ended
        self.moved_at = self.now

    async def save(self, tx: Transaction) -> None:
        """In the transaction that does the work."""
        values = {name: getattr(self, name) for name in (*_SAVED, "id", "turn")}
        if not await tx.execute(f"UPDATE llmspool.batches SET {_SAVE} WHERE id = %(id)s AND turn = %(turn)s", values):
            raise Overtaken


_SAVED = [field.name for field in fields(Progress)]
_SAVE = ", ".join(f"{name} = %({name})s" for name in _SAVED)
_READ = ", ".join(field.name for field in fields(Turn)) + "()"  # The last is `now`.


async def batches_due(db: Database) -> list[tuple[str, float]]:
    """The unfinished batches that need a turn within a second, with the seconds until then."""
    return [
        (batch_id, seconds)
        for batch_id, seconds in await db.fetch(
            """
            SELECT id, extract(epoch FROM due - now())::float8 FROM llmspool.batches AS batch, LATERAL (
                SELECT greatest(busy_until, least(due_at, expires_at, cancelling_at, (
                    SELECT now() FROM llmspool.batch_lines WHERE batch_id = batch.id AND status IS NOT NULL
                    ORDER BY status, line LIMIT 1
                )))
            ) AS next (due)
            WHERE ended_at IS NULL AND due < now() + interval '1 second' ORDER BY busy_until
            """
        )
    ]


async def take_turn(spool: Spool, batch_id: str) -> Turn | None:
    rows = await spool.db.fetch(
        f"""
        UPDATE llmspool.batches SET turn = turn + 1, busy_until = now() + %(lease)s * interval '1 second'
        WHERE id = (
            SELECT id FROM llmspool.batches WHERE id = %(id)s AND ended_at IS NULL AND busy_until <= now()
            FOR UPDATE SKIP LOCKED
        )
        RETURNING {_READ}
        """,
        {"id": batch_id, "lease": spool.settings.lease_seconds},
    )
    return Turn(*rows[0]) if rows else None


async def end_turn(db: Database, turn: Turn, due_in: float, *, barred_for: float = 0) -> None:
    """It is due earlier if a line ends, but not while it is barred."""
    await db.fetch(
        """
        UPDATE llmspool.batches SET waiting = %(waiting)s, due_at = now() + %(due)s * interval '1 second',
            busy_until = now() + %(barred)s * interval '1 second'
        WHERE id = %(id)s AND turn = %(turn)s AND ended_at IS NULL RETURNING 1
        """,
        {"id": turn.id, "turn": turn.turn, "waiting": turn.waiting, "due": due_in, "barred": barred_for},
    )
