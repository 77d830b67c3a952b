"""Lets a message of a newer version wait for a newer worker, without holding its partition's offset back."""

from collections.abc import Sequence
from typing import NamedTuple

from llmspool.db.database import Database
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Reference, locked_if_current, references
from llmspool.outbox.store import Outgoing, enqueue

DELAY_SECONDS = 10


class NewerMessage(NamedTuple):
    job: Reference
    topic: str
    payload: bytes


async def postpone(db: Database, kind: JobKind, messages: Sequence[NewerMessage]) -> None:
    """Publishes each again later, unchanged, if it could still claim its job."""
    by_job = {message.job: message for message in messages}
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            UPDATE {kind.table} SET due_at = now() + %(delay)s * interval '1 second', waiting_reason = 'upgrade'
            WHERE id = ANY (ARRAY(SELECT id FROM {locked_if_current(kind)} AS job WHERE lease_until IS NULL))
            RETURNING id, dispatch
            """,
            {"jobs": references(by_job), "delay": DELAY_SECONDS},
        )
        live = [by_job[job_id, number] for job_id, number in rows]
        await enqueue(tx, [Outgoing(topic, job[0], payload, delay=DELAY_SECONDS) for job, topic, payload in live])
