"""A dead letter is a failed task that has been neither requeued nor dismissed."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from llmspool.db.database import Transaction, array
from llmspool.jobs.dispatch import start_new_run
from llmspool.refusals import Conflict
from llmspool.spool import Spool
from llmspool.tasks.reading import Page, conditions, lock_task, read_page, read_task
from llmspool.tasks.submission import Label
from llmspool.tasks.view import TaskRow

BATCH = 1000
_DEAD = "job.status = 'failed' AND job.dismissed_at IS NULL"
_TESTS = {
    "tenant": "job.tenant = ?",
    "model": "job.model = ?",
    "error_type": "job.error_type = ?",
    "failed_after": "job.finished_at >= ?",
    "failed_before": "job.finished_at < ?",
    "ids": "job.id = ANY (?::uuid[])",
    "models": "job.model = ANY (?)",
    "cursor": "job.id < ?",
}


class DeadLetterFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt filter must not match everything.

    tenant: Label | None = None
    model: Label | None = None
    error_type: Label | None = None
    failed_after: AwareDatetime | None = None
    failed_before: AwareDatetime | None = None


class DeadLetterSelection(DeadLetterFilter):
    """The dead letters that match every field given; with none given, all of them."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"error_type": "timeout", "dry_run": True}]})

    ids: list[UUID] | None = Field(None, max_length=10_000)
    limit: int | None = Field(None, ge=1, le=10**9, description="At most this many, oldest first.")
    dry_run: bool = Field(False, description="Count them, and change nothing.")


async def list_dead_letters(spool: Spool, wanted: DeadLetterFilter, cursor: UUID | None, limit: int) -> Page:
    values = dict(wanted) | {"cursor": cursor}
    ids = f"SELECT id FROM llmspool.tasks AS job WHERE {_DEAD} AND {conditions(_TESTS, values)}"
    return await read_page(spool.db, ids, values, limit)


async def requeue(spool: Spool, tenant: str | None, task_id: str) -> TaskRow:
    """Starts a new run of a failed task, dismissed or not."""
    async with spool.db.transaction() as tx:
        task = await _lock_failed(tx, tenant, task_id)
        if task.model is None:
            raise Conflict("An unreadable message holds no request to run. Dismiss it.")
        if task.model not in spool.settings.models:
            raise Conflict(f"The task's model, {task.model}, is no longer configured.")
        await _requeue(spool, tx, [task.id])
        return await read_task(tx, tenant, task.id)


async def dismiss(spool: Spool, tenant: str | None, task_id: str) -> TaskRow:
    async with spool.db.transaction() as tx:
        task = await _lock_failed(tx, tenant, task_id)
        await _dismiss(spool, tx, [task.id])
        return await read_task(tx, tenant, task.id)


async def requeue_many(spool: Spool, selection: DeadLetterSelection) -> int:
    """Passes over those that could not run: unreadable messages, and tasks whose model is gone."""
    return await _apply(spool, _requeue, selection, {"models": list(spool.settings.models)})


async def dismiss_many(spool: Spool, selection: DeadLetterSelection) -> int:
    return await _apply(spool, _dismiss, selection, {})


async def _lock_failed(tx: Transaction, tenant: str | None, task_id: str) -> TaskRow:
    task = await lock_task(tx, tenant, task_id)
    if task.status != "failed":
        raise Conflict(f"The task is not a dead letter: its status is {task.status}.")
    return task


async def _requeue(spool: Spool, tx: Transaction, ids: Sequence[str]) -> None:
    await tx.execute(
        "UPDATE llmspool.tasks SET dismissed_at = NULL WHERE id = ANY (%(ids)s::uuid[]) AND dismissed_at IS NOT NULL",
        {"ids": array(ids)},
    )
    await start_new_run(tx, spool.tasks, ids)


async def _dismiss(spool: Spool, tx: Transaction, ids: Sequence[str]) -> None:
    await tx.execute(
        "UPDATE llmspool.tasks SET dismissed_at = now() WHERE id = ANY (%(ids)s::uuid[]) AND dismissed_at IS NULL",
        {"ids": array(ids)},
    )


async def _apply(
    spool: Spool,
    action: Callable[[Spool, Transaction, Sequence[str]], Awaitable[None]],
    selection: DeadLetterSelection,
    further: dict[str, Any],
) -> int:
    """Works upwards by id in short transactions, so a task that fails again meanwhile is not met twice."""
    [(began,)] = await spool.db.fetch("SELECT now()")
    values = dict(selection) | further | {"began": began, "after": str(UUID(int=0))}
    count = 0
    while room := min(BATCH, selection.limit - count if selection.limit else BATCH):
        async with spool.db.transaction() as tx:
            rows = await tx.fetch(
                f"""
                SELECT id FROM llmspool.tasks AS job
                WHERE {_DEAD} AND {conditions(_TESTS, values)} AND id > %(after)s AND finished_at <= %(began)s
                ORDER BY id LIMIT {room} {"" if selection.dry_run else "FOR UPDATE"}
                """,
                values,
            )
            if not rows:
                break
            if not selection.dry_run:
                await action(spool, tx, [task_id for (task_id,) in rows])
        count += len(rows)
        values["after"] = rows[-1][0]
    return count
