"""Writing and taking outbox rows."""

from collections.abc import Sequence
from datetime import datetime
from itertools import starmap
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from llmspool.db.connections import APPLICATION_NAME, Blobs
from llmspool.db.database import Database, Transaction, records
from llmspool.db.signals import Signal

MAX_BACKOFF_SECONDS = 8
MAX_EVENT_BACKOFF_SECONDS = 300
SUBJECT_HEADER = "ce_subject"  # Of a result event: its task.
MAX_TAKEN_BYTES = 16 * 1024 * 1024


class Outgoing(Struct, omit_defaults=True):
    topic: str
    key: str
    payload: bytes = b""
    headers: dict[str, str] | None = None
    delay: float = 0
    refusals: int = 0
    not_before: datetime | None = None


INSERT = """
    INSERT INTO llmspool.outbox (topic, key, headers, payload, due_at, refusals)
    SELECT topic, key, headers, payload, greatest(now(), now() + delay * interval '1 second', not_before),
        coalesce(refusals, 0)
    FROM ROWS FROM (
        json_to_recordset(%(outgoing)s)
            AS (topic text, key text, headers json, delay float8, refusals int, not_before timestamptz),
        unnest(%(payloads)b::bytea[])
    ) AS given (topic, key, headers, delay, refusals, not_before, payload)
"""


def insert_parameters(tx: Transaction, messages: Sequence[Outgoing]) -> dict[str, Any]:
    """For a statement that has INSERT as one of its parts."""
    tx.signal(Signal.OUTBOX_FILLED)
    return {
        "outgoing": records([replace(each, payload=b"") for each in messages]),
        "payloads": Blobs([message.payload for message in messages]),
    }


async def enqueue(tx: Transaction, messages: Sequence[Outgoing]) -> None:
    if messages:
        await tx.execute(INSERT, insert_parameters(tx, messages), prepare=True)


async def take_due(tx: Transaction, limit: int) -> list[Outgoing]:
    """The rows are gone once `tx` commits, so `put_back` whatever Kafka has not acknowledged.

    There is no cursor, because ids are drawn before commit and a slow transaction's row would be skipped.
    """
    rows = await tx.fetch(
        f"""
        WITH due AS (
            SELECT ctid, length(payload) AS size FROM llmspool.outbox WHERE due_at <= now()
            ORDER BY due_at, id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
        ), taken AS (
            DELETE FROM llmspool.outbox WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size FROM due)
                    AS counted (ctid, size_before)
                WHERE size_before < {MAX_TAKEN_BYTES}
            ))
            RETURNING *
        )
        SELECT topic, key, payload, headers, 0, refusals FROM taken ORDER BY due_at, id
        """,
        {"limit": limit},
        prepare=True,
    )
    return list(starmap(Outgoing, rows))


async def put_back(tx: Transaction, refused: Sequence[Outgoing]) -> None:
    """Each row backs off by itself, so that it blocks no other. Result events, if many, back off for longer."""
    for_events = min(MAX_BACKOFF_SECONDS * (1 + len(refused) // 50), MAX_EVENT_BACKOFF_SECONDS)

    def later(row: Outgoing) -> Outgoing:
        longest = for_events if SUBJECT_HEADER in (row.headers or ()) else MAX_BACKOFF_SECONDS
        return replace(row, delay=min(2 ** min(row.refusals, 10), longest), refusals=row.refusals + 1)

    await enqueue(tx, list(map(later, refused)))


async def withdraw_events(tx: Transaction, task_id: str) -> None:
    # Twice: a row that a relay had taken, and has put back, is a new one that the first statement cannot see.
    for _ in range(2):
        await tx.execute(f"DELETE FROM llmspool.outbox WHERE headers ->> '{SUBJECT_HEADER}' = %(id)s", {"id": task_id})


async def vacuum(db: Database) -> None:
    """It holds up no reader or writer. PostgreSQL skips it for a user who does not own the table."""
    async with db.single_statement() as tx:
        await tx.execute("VACUUM (INDEX_CLEANUP true, TRUNCATE false, SKIP_LOCKED) llmspool.outbox")


class Ahead(NamedTuple):
    any_due: bool
    seconds_until_more: float | None


async def look_ahead(db: Database) -> Ahead:
    [row] = await db.fetch(
        """
        SELECT coalesce((SELECT min(due_at) FROM llmspool.outbox) <= now(), false),
            (SELECT date_part('epoch', min(due_at) - now()) FROM llmspool.outbox WHERE due_at > now())
        """
    )
    return Ahead(*row)


async def published_until(db: Database, topics: Sequence[str]) -> datetime | None:
    """A time such that every message due before it is in Kafka now; None if some were refused."""
    # Open transactions first: one that commits between the two reads then shows in the second.
    [(oldest_open,)] = await db.fetch(
        """
        SELECT least(now(), min(xact_start)) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = %(name)s
        """,
        {"name": APPLICATION_NAME},
    )
    [(oldest_due, any_refused)] = await db.fetch(
        """
        SELECT least(%(oldest_open)s, min(due_at)), bool_or(refusals > 0) FROM llmspool.outbox
        WHERE topic = ANY (%(topics)s) AND due_at <= now() + %(backoff)s * interval '1 second'
        """,
        {"oldest_open": oldest_open, "topics": list(topics), "backoff": MAX_BACKOFF_SECONDS},
    )
    return None if any_refused else oldest_due
