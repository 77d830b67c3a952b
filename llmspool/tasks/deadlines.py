"""Ends the tasks whose deadline has passed."""

from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending
from llmspool.spool import Spool

BATCH = 1000
ERROR_TYPE = "deadline_exceeded"


async def end_overdue(spool: Spool) -> int:
    """A call in progress is aborted."""
    async with spool.db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            SELECT id, lease_until IS NOT NULL FROM llmspool.tasks WHERE deadline <= now() AND finished_at IS NULL
            LIMIT {BATCH} FOR UPDATE SKIP LOCKED
            """
        )
        message = "The deadline passed before the task ended."
        endings = [Ending(task_id, "failed", ERROR_TYPE, message, during_call=running) for task_id, running in rows]
        await end(tx, spool.tasks, endings)
    return len(rows)
