"""Dispatches again the jobs whose message Kafka no longer has for the workers."""

from datetime import datetime

from llmspool.db.database import Database
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import JobKind
from llmspool.kafka.topics import Queue

BATCH = 1000


async def any_dispatched(db: Database, kind: JobKind, queue: Queue) -> bool:
    async with db.transaction() as tx:
        due = f"{_dispatched(kind)} AND due_at < now() ORDER BY due_at LIMIT 1"
        return bool(await tx.fetch(f"SELECT 1 FROM {kind.table} AS job WHERE {due}", {"queue": queue.name}))


def _dispatched(kind: JobKind) -> str:
    return f"status = 'queued' AND NOT held AND {kind.queue_name} = %(queue)s"


async def redispatch_unclaimed(db: Database, kind: JobKind, queue: Queue, published_before: datetime) -> int:
    """The caller knows that the workers have read past every message published before that time."""
    count = 0
    while True:
        async with db.transaction() as tx:
            lost = await tx.fetch(
                f"""
                SELECT id FROM {kind.table} AS job
                WHERE {_dispatched(kind)} AND due_at < %(before)s
                ORDER BY due_at LIMIT {BATCH} FOR UPDATE SKIP LOCKED
                """,
                {"queue": queue.name, "before": published_before},
            )
            await dispatch(tx, kind, [Dispatch(job_id) for (job_id,) in lost], ahead_of_backlog=False)
        count += len(lost)
        if len(lost) < BATCH:
            return count
