"""Dispatches again the jobs whose message Kafka no longer has for the workers."""

from datetime import datetime

from llmspool.db.database import FIRST_ID, Database, array
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import JobKind
from llmspool.kafka.topics import Queue

BATCH = 1000


async def redispatch_unclaimed(db: Database, kind: JobKind, queue: Queue, published_before: datetime) -> int:
    """The caller knows that the workers have read past every message published before that time."""
    unclaimed = f"NOT held AND due_at < %(before)s AND {kind.queue_name} = %(queue)s"
    where = {"before": published_before, "queue": queue.name}
    tenant, after, count = "", FIRST_ID, 0
    while page := await db.fetch(
        f"""
        SELECT tenant, id FROM {kind.table} AS job
        WHERE status = 'queued' AND (tenant, id) > (%(tenant)s, %(after)s::uuid) AND {unclaimed}
        ORDER BY tenant, id LIMIT {BATCH}
        """,
        where | {"tenant": tenant, "after": after},
    ):
        tenant, after = page[-1]
        async with db.transaction() as tx:
            lost = await tx.fetch(
                f"""
                SELECT id FROM {kind.table} AS job
                WHERE id = ANY (%(ids)s::uuid[]) AND finished_at IS NULL AND lease_until IS NULL AND {unclaimed}
                ORDER BY id FOR UPDATE SKIP LOCKED
                """,
                where | {"ids": array(job_id for _, job_id in page)},
            )
            await dispatch(tx, kind, [Dispatch(job_id) for (job_id,) in lost], ahead_of_backlog=False)
        count += len(lost)
    return count
