"""Cancelling tasks."""

from collections.abc import Sequence

from llmspool.db.database import Transaction, array
from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending
from llmspool.refusals import Conflict, Refusal
from llmspool.spool import Spool
from llmspool.tasks.reading import VISIBLE, no_such_task
from llmspool.tasks.view import ENDED, TaskRow, read_tasks


async def cancel(spool: Spool, tenant: str | None, ids: Sequence[str]) -> list[TaskRow | Refusal]:
    """Safe to repeat. A call in progress is aborted by its worker, which sees that the task has ended."""
    async with spool.db.transaction() as tx:
        before = await cancel_within(tx, spool, ids, tenant)
        refusals = {
            task_id: Conflict(f"The task has already {status}.")
            for task_id, status in before.items()
            if status in ("succeeded", "failed")
        }
        cancelled = {task.id: task for task in await read_tasks(tx, before.keys() - refusals.keys())}
    return [cancelled.get(task_id) or refusals.get(task_id) or no_such_task() for task_id in ids]


async def cancel_within(tx: Transaction, spool: Spool, ids: Sequence[str], tenant: str | None = None) -> dict[str, str]:
    """Locks them all, cancels those that are unfinished, and returns the status that each had."""
    rows = await tx.fetch(
        f"""
        SELECT id, status FROM llmspool.tasks AS job
        WHERE id = ANY (%(ids)s::uuid[]) AND ({VISIBLE}) IS TRUE ORDER BY id FOR UPDATE
        """,
        {"ids": array(ids), "tenant": tenant},
    )
    unfinished = [(task_id, status == "running") for task_id, status in rows if status not in ENDED]
    await end(tx, spool.tasks, [Ending(task_id, "cancelled", during_call=running) for task_id, running in unfinished])
    return dict(rows)
