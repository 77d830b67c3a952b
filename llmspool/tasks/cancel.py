"""Cancelling tasks."""

from collections.abc import Sequence

from llmspool.db.database import Row, Transaction, array
from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending
from llmspool.refusals import Conflict
from llmspool.spool import Spool
from llmspool.tasks.reading import VISIBLE, lock_task, read_task
from llmspool.tasks.view import ENDED, TaskRow, read_tasks

_STATUSES = "SELECT id, status FROM llmspool.tasks AS job WHERE id = ANY (%(ids)s::uuid[])"


async def cancel(spool: Spool, tenant: str | None, task_id: str) -> TaskRow:
    """Safe to repeat. A call in progress is aborted by its worker, which sees the task has ended."""
    async with spool.db.transaction() as tx:
        task = await lock_task(tx, tenant, task_id)
        if task.status == "cancelled":
            return task
        if task.finished_at:
            raise Conflict(f"The task has already {task.status}.")
        await _end_unfinished(tx, spool, [(task.id, task.status)])
        return await read_task(tx, tenant, task.id)


async def cancel_unlocked(spool: Spool, tenant: str | None, ids: Sequence[str]) -> list[TaskRow | None]:
    """Cancels many at once. None stands for one that is left to `cancel`: locked, ended or missing."""
    async with spool.db.transaction() as tx:
        locking = f"{_STATUSES} AND ({VISIBLE}) IS TRUE ORDER BY id FOR UPDATE SKIP LOCKED"
        ended = await _end_unfinished(tx, spool, await tx.fetch(locking, {"ids": array(ids), "tenant": tenant}))
        cancelled = {task.id: task for task in await read_tasks(tx, ended)}
    return list(map(cancelled.get, ids))


async def cancel_within(tx: Transaction, spool: Spool, ids: Sequence[str]) -> None:
    """Locks them all, and cancels those that are unfinished."""
    await _end_unfinished(tx, spool, await tx.fetch(f"{_STATUSES} ORDER BY id FOR UPDATE", {"ids": array(ids)}))


async def _end_unfinished(tx: Transaction, spool: Spool, locked: Sequence[Row]) -> list[str]:
    endings = [
        Ending(task_id, "cancelled", during_call=status == "running")
        for task_id, status in locked
        if status not in ENDED
    ]
    await end(tx, spool.tasks, endings)
    return [ending.id for ending in endings]
