"""Cancelling a task."""

from collections.abc import Sequence

from llmspool.db.database import Transaction, array
from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending
from llmspool.refusals import Conflict
from llmspool.spool import Spool
from llmspool.tasks.reading import lock_task, read_task
from llmspool.tasks.view import ENDED, TaskRow


async def cancel(spool: Spool, tenant: str | None, task_id: str) -> TaskRow:
    """Safe to repeat. A call in progress is aborted by its worker, which sees the task has ended."""
    async with spool.db.transaction() as tx:
        task = await lock_task(tx, tenant, task_id)
        if task.status == "cancelled":
            return task
        if task.finished_at:
            raise Conflict(f"The task has already {task.status}.")
        await end(tx, spool.tasks, [Ending(task.id, "cancelled", during_call=task.status == "running")])
        return await read_task(tx, tenant, task.id)


async def cancel_within(tx: Transaction, spool: Spool, ids: Sequence[str]) -> None:
    """Locks them all, and cancels those that are unfinished."""
    rows = await tx.fetch(
        "SELECT id, status FROM llmspool.tasks WHERE id = ANY (%(ids)s::uuid[]) ORDER BY id FOR UPDATE",
        {"ids": array(ids)},
    )
    unfinished = [(task_id, status == "running") for task_id, status in rows if status not in ENDED]
    await end(tx, spool.tasks, [Ending(task_id, "cancelled", during_call=running) for task_id, running in unfinished])
