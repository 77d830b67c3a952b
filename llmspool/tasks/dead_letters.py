"""A dead letter is a failed task that has been neither requeued nor dismissed."""

from collections.abc import AsyncIterator, Sequence
from typing import Any
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from llmspool.db.database import FIRST_ID, Transaction, array
from llmspool.jobs.dispatch import start_new_run
from llmspool.ordering import turns
from llmspool.pipelines.revival import find_unread, revive
from llmspool.refusals import Conflict, FieldError, Forbidden, Invalid, Refusal
from llmspool.spool import Spool
from llmspool.tasks.admission import choose_model
from llmspool.tasks.reading import VISIBLE, Page, checked_id, conditions, lock_task, read_page, read_task
from llmspool.tasks.requeue_cost import cost_of_new, cost_of_stored
from llmspool.tasks.submission import Label
from llmspool.tasks.view import TaskRow
from llmspool.tenants.load import count_change, lock_tenants, overloaded, room_of
from llmspool.tenants.tenant import Tenant

BATCH = 1000
_DEAD = f"job.status = 'failed' AND job.dismissed_at IS NULL AND {VISIBLE}"
_TESTS = {
    "owner": "job.tenant = ?",
    "model": "job.model = ?",
    "error_type": "job.error_type = ?",
    "failed_after": "job.finished_at >= ?",
    "failed_before": "job.finished_at < ?",
    "ids": "job.id = ANY (?::uuid[])",
    "cursor": "job.id < ?",
}


class DeadLetterFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt filter must not match everything.

    tenant: Label | None = None
    model: Label | None = None
    error_type: Label | None = None
    failed_after: AwareDatetime | None = None
    failed_before: AwareDatetime | None = None

    def values_for(self, viewer: str | None) -> dict[str, Any]:
        return dict(self) | {"owner": self.tenant, "tenant": viewer}


class DeadLetterSelection(DeadLetterFilter):
    """The dead letters that match every field given; with none given, all of them."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"error_type": "timeout", "dry_run": True}]})

    ids: list[UUID] | None = Field(None, max_length=10_000)
    limit: int | None = Field(None, ge=1, le=10**9, description="At most this many, oldest first.")
    dry_run: bool = Field(False, description="Count them, and change nothing.")


class Requeue(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"model": "default"}]})

    model: Label | None = Field(None, description="Run it on this model instead.")


class RequeueSelection(DeadLetterSelection):
    to_model: Label | None = Field(None, description="Run them on this model instead.")


class Tally(BaseModel):
    count: int = Field(0, examples=[42])
    passed_over: int = Field(0, description="Those that matched, but may not run now.")
    dry_run: bool


class RequeueTally(Tally):
    estimated_cost: float | None = Field(
        None, description="Of one call each, with answers as long as their caps. Null if no model has prices."
    )

    def add(self, count: int, passed_over: int, cost: float | None) -> None:
        self.count += count
        self.passed_over += passed_over
        if cost is not None:
            self.estimated_cost = round((self.estimated_cost or 0) + cost, 9)


async def list_dead_letters(
    spool: Spool, tenant: str | None, wanted: DeadLetterFilter, cursor: UUID | None, limit: int
) -> Page:
    values = wanted.values_for(tenant) | {"cursor": cursor}
    ids = f"SELECT id FROM llmspool.tasks AS job WHERE {_DEAD} AND {conditions(_TESTS, values)}"
    return await read_page(spool.db, ids, values, limit)


async def requeue(spool: Spool, tenant: str | None, task_id: str, model: str | None = None) -> TaskRow:
    """Starts a new run of a failed task, dismissed or not."""
    if unread := await find_unread(spool.db, tenant, [checked_id(task_id)]):
        async for revival in revive(spool, unread, model):
            if revival.refusals:
                raise revival.refusals[0]
        return await read_task(spool.db, tenant, task_id)
    async with spool.db.transaction() as tx:
        task = await _lock_failed(tx, tenant, task_id)
        owner = (await lock_tenants(tx, [task.tenant]))[task.tenant]
        model = model and choose_model(spool.settings, owner, model, "")
        if refusal := _why_not_requeue(spool, owner, task.model and (model or task.model), task.lane):
            raise refusal
        await _requeue(spool, tx, [task.id], model)
        return await read_task(tx, tenant, task.id)


async def dismiss(spool: Spool, tenant: str | None, task_id: str) -> TaskRow:
    async with spool.db.transaction() as tx:
        task = await _lock_failed(tx, tenant, task_id)
        await _dismiss(tx, [task.id])
        return await read_task(tx, tenant, task.id)


async def requeue_many(spool: Spool, tenant: str | None, selection: RequeueSelection) -> RequeueTally:
    if selection.to_model not in (None, *spool.settings.models):
        raise Invalid(FieldError("to_model", "is not configured"))
    tally, owners = RequeueTally(dry_run=selection.dry_run), dict[str, Tenant]()
    async for ids in _pages(spool, tenant, selection, tally):
        unread = await find_unread(spool.db, tenant, ids)
        async for revival in revive(spool, unread, selection.to_model, dry_run=selection.dry_run):
            tally.add(len(revival.tasks), len(revival.refusals), await cost_of_new(spool, revival.tasks))
        async with spool.db.transaction() as tx:
            letters = await _lock_dead(tx, tenant, list(set(ids) - {letter.id for letter in unread}))
            fresh = await lock_tenants(tx, {owner for _, owner, _, _ in letters})
            owners = fresh | owners if selection.dry_run else fresh  # A dry run remembers the room it took.
            chosen: dict[str, str] = {}
            for task_id, owner, model, lane in letters:
                model = model and (selection.to_model or model)
                if _why_not_requeue(spool, owners[owner], model, lane) is None:
                    owners[owner].unfinished += 1
                    chosen[task_id] = model
            cost = await cost_of_stored(spool, tx, chosen)
            if not selection.dry_run:
                await _requeue(spool, tx, list(chosen), selection.to_model)
        tally.add(len(chosen), len(letters) - len(chosen), cost)
    return tally


async def dismiss_many(spool: Spool, tenant: str | None, selection: DeadLetterSelection) -> Tally:
    tally = Tally(dry_run=selection.dry_run)
    async for ids in _pages(spool, tenant, selection, tally):
        async with spool.db.transaction() as tx:
            chosen = [task_id for task_id, *_ in await _lock_dead(tx, tenant, ids)]
            if not selection.dry_run:
                await _dismiss(tx, chosen)
        tally.count += len(chosen)
    return tally


def _why_not_requeue(spool: Spool, owner: Tenant, model: str | None, lane: str) -> Refusal | None:
    """The owner's limits bind an admin too."""
    if model is None:
        return Conflict("An unreadable message holds no request to run. Dismiss it.")
    if model not in spool.settings.models:
        return Conflict(f"The task's model, {model}, is no longer configured.")
    if lane not in spool.settings.lanes:
        return Conflict(f"The task's lane, {lane}, is no longer configured.")
    if not (owner.may_use_model(model) and owner.may_use_lane(lane)):
        return Forbidden(f"The tenant may no longer use the model {model} in the lane {lane}.")
    room = room_of(owner, spool.settings)
    return None if room > 0 else overloaded(room)


async def _pages(
    spool: Spool, tenant: str | None, selection: DeadLetterSelection, tally: Tally
) -> AsyncIterator[list[str]]:
    """Upwards by id, so that a task that fails again meanwhile is not met twice."""
    [(began,)] = await spool.db.fetch("SELECT now()")
    values = selection.values_for(tenant) | {"began": began, "after": FIRST_ID}
    while size := min(BATCH, selection.limit - tally.count if selection.limit else BATCH):
        rows = await spool.db.fetch(
            f"""
            SELECT id FROM llmspool.tasks AS job
            WHERE {_DEAD} AND {conditions(_TESTS, values)} AND id > %(after)s AND finished_at <= %(began)s
            ORDER BY id LIMIT {size}
            """,
            values,
        )
        if not rows:
            return
        yield [task_id for (task_id,) in rows]
        values["after"] = rows[-1][0]


async def _lock_dead(tx: Transaction, tenant: str | None, ids: Sequence[str]) -> list[tuple[Any, ...]]:
    return await tx.fetch(
        f"""
        SELECT id, tenant, model, lane FROM llmspool.tasks AS job
        WHERE id = ANY (%(ids)s::uuid[]) AND {_DEAD} ORDER BY id FOR UPDATE
        """,
        {"ids": array(ids), "tenant": tenant},
    )


async def _lock_failed(tx: Transaction, tenant: str | None, task_id: str) -> TaskRow:
    task = await lock_task(tx, tenant, task_id)
    if task.status != "failed":
        raise Conflict(f"The task is not a dead letter: its status is {task.status}.")
    return task


async def _requeue(spool: Spool, tx: Transaction, ids: Sequence[str], model: str | None) -> None:
    rows = await tx.fetch(
        f"""
        WITH counted AS ({count_change("llmspool.tasks WHERE id = ANY (%(ids)s::uuid[])", 1)}), repairs AS (
            UPDATE llmspool.task_requests SET repair = NULL WHERE task_id = ANY (%(ids)s::uuid[]) AND repair IS NOT NULL
        )
        UPDATE llmspool.tasks SET dismissed_at = NULL, model = coalesce(%(model)s, model),
            deadline = CASE WHEN deadline > now() THEN deadline END
        WHERE id = ANY (%(ids)s::uuid[]) RETURNING id, ordering_key, tenant
        """,
        {"ids": array(ids), "model": model},
    )
    await start_new_run(tx, spool.tasks, [task_id for task_id, key, _ in rows if key is None])
    # These keep their place, and so come next after whichever task has the turn.
    if ordered := {task_id: turns.Key(key, tenant) for task_id, key, tenant in rows if key is not None}:
        free = await turns.lock_turns(tx, ordered.values())
        await start_new_run(tx, spool.tasks, list(ordered), held_for=turns.WAITING_REASON)
        await turns.give_turns(tx, spool.tasks, free)


async def _dismiss(tx: Transaction, ids: Sequence[str]) -> None:
    await tx.execute(
        "UPDATE llmspool.tasks SET dismissed_at = now() WHERE id = ANY (%(ids)s::uuid[]) AND dismissed_at IS NULL",
        {"ids": array(ids)},
    )
