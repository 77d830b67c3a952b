"""Finding tasks. `tenant=None` is the admin, who sees every tenant's."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, Field

from llmspool.db.database import Database, Transaction, array
from llmspool.jobs.message import ID_PATTERN
from llmspool.refusals import NotFound
from llmspool.tasks.submission import Label
from llmspool.tasks.view import ENDED, SELECT_TASKS, STATUSES, TaskRow, read_tasks

MAX_PAGE_BYTES = 16 * 1024 * 1024
SMALL_RESULT_BYTES = 32 * 1024
CLOCK_SKEW = 3600
SHORT_QUEUE = 20_000
_LAST_ID = UUID(int=2**128 - 1)
VISIBLE = "(%(tenant)s::text IS NULL OR job.tenant = %(tenant)s)"


class Page(NamedTuple):
    tasks: list[TaskRow]
    next: str | None


class TaskFilter(BaseModel):
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None
    model: Label | None = Field(None, description="The configured model.")
    external_id: Label | None = None
    ordering_key: Label | None = None
    thread_id: Label | None = None
    created_after: AwareDatetime | None = None
    created_before: AwareDatetime | None = None
    tenant: Label | None = Field(None, description="For an admin key, which sees every tenant's.")


def no_such_task() -> NotFound:
    return NotFound("There is no such task.")


def checked_id(task_id: str) -> str:
    if not ID_PATTERN.fullmatch(task_id := task_id.lower()):
        raise no_such_task()
    return task_id


async def read_task(source: Database | Transaction, tenant: str | None, task_id: str) -> TaskRow:
    rows = await source.fetch(
        f"{SELECT_TASKS} WHERE job.id = %(id)s AND {VISIBLE}", {"id": checked_id(task_id), "tenant": tenant}
    )
    if not rows:
        raise no_such_task()
    return TaskRow(*rows[0])


async def read_small_tasks(db: Database, ids: Sequence[str]) -> list[TaskRow | None]:
    """Whoever they belong to. None for one that is missing, or whose result is too large to be read among many."""
    rows = await db.fetch(
        f"""
        SELECT task.* FROM unnest(%(ids)s::uuid[]) AS wanted, LATERAL (
            {SELECT_TASKS} WHERE job.id = wanted AND (length(answer.result) > {SMALL_RESULT_BYTES}) IS NOT TRUE LIMIT 1
        ) AS task
        """,
        {"ids": array(set(ids))},
    )
    return list(map({row[0]: TaskRow(*row) for row in rows}.get, ids))


async def lock_task(tx: Transaction, tenant: str | None, task_id: str) -> TaskRow:
    await tx.execute(
        f"SELECT FROM llmspool.tasks AS job WHERE id = %(id)s AND {VISIBLE} FOR UPDATE",
        {"id": checked_id(task_id), "tenant": tenant},
    )
    return await read_task(tx, tenant, task_id)


async def read_ended(db: Database, ids: Iterable[str]) -> dict[str, TaskRow | None]:
    """Those of the tasks that have ended, and None for those that have been erased."""
    rows = await db.fetch(
        f"""
        SELECT awaited, task.* FROM unnest(%(ids)s::uuid[]) AS awaited
        LEFT JOIN LATERAL (
            {SELECT_TASKS} WHERE job.id = awaited AND job.finished_at IS NOT NULL LIMIT 1
        ) AS task ON true
        WHERE (SELECT finished_at IS NULL FROM llmspool.tasks WHERE id = awaited) IS NOT TRUE
        """,
        {"ids": array(ids)},
    )
    return {row[0]: row[1] and TaskRow(*row[1:]) for row in rows}


def conditions(tests: Mapping[str, str], values: Mapping[str, Any]) -> str:
    """The tests whose value is given. Each test names its value as `?`."""
    given = [test.replace("?", f"%({name})s") for name, test in tests.items() if values.get(name) is not None]
    return " AND ".join(given) or "true"


async def list_tasks(db: Database, tenant: str | None, wanted: TaskFilter, cursor: UUID | None, limit: int) -> Page:
    statuses: list[str] = [wanted.status] if wanted.status else list(STATUSES)
    values = dict(wanted) | {
        "tenant": tenant,
        "owner": wanted.tenant,
        "statuses": statuses,
        "lowest": _id_at(wanted.created_after, -CLOCK_SKEW, UUID(int=0)),
        "highest": min(cursor or _LAST_ID, _id_at(wanted.created_before, CLOCK_SKEW, _LAST_ID)),
    }
    tests = {
        "owner": "job.tenant = ?",
        "model": "job.model = ?",
        "external_id": "job.external_id = ?",
        "ordering_key": "job.ordering_key = ?",
        "thread_id": "job.ordering_key = ? AND job.in_thread",
        "created_after": "job.created_at >= ?",
        "created_before": "job.created_at < ?",
    }
    given = conditions(tests, values)
    matching = f"SELECT id FROM llmspool.tasks AS job WHERE {given}"
    in_range = f"{VISIBLE} AND status = ANY (%(statuses)s) AND id < %(highest)s"
    if wanted.external_id or wanted.ordering_key or wanted.thread_id:
        return await read_page(db, f"{matching} AND {in_range}", values, limit)
    if wanted.model is None:
        return await read_page(db, _newest_of_each(matching, "statuses"), values, limit)
    # Only ended tasks have an index by model, which spares it two writes for each task.
    queues = await _queues_if_short(db, wanted.model)
    found_otherwise = ENDED if queues is None else (*ENDED, "queued")
    values |= {
        "queues": queues or [],
        "ended": [each for each in statuses if each in ENDED],
        "others": [each for each in statuses if each not in found_otherwise],
    }
    merged = f"""
        SELECT id FROM (
            {_newest_of_each(f"{matching} AND finished_at IS NOT NULL", "ended")}
            UNION ALL {_newest_of_each(matching, "others")}
            UNION ALL SELECT id FROM (
                SELECT * FROM llmspool.tasks
                WHERE status = 'queued' AND NOT held AND lane || '.' || model = ANY (%(queues)s::text[]) OFFSET 0
            ) AS job WHERE {given} AND {in_range}
        ) AS job
    """
    return await read_page(db, merged, values, limit)


async def _queues_if_short(db: Database, model: str) -> list[str] | None:
    """A model's queues, if reading all their tasks beats looking for them in everyone's backlog."""
    rows = await db.fetch(
        """
        SELECT queue, state, sum(count) FROM llmspool.job_counts
        WHERE split_part(queue, '.', 2) = %(model)s AND state NOT IN ('running', 'dead')
        GROUP BY 1, 2 HAVING sum(count) > 0
        """,
        {"model": model},
    )
    if any(state != "dispatched" for _, state, _ in rows) or sum(count for _, _, count in rows) > SHORT_QUEUE:
        return None
    return [queue for queue, _, _ in rows]


def _newest_of_each(matching: str, statuses: str) -> str:
    """The newest of each status and tenant, to be merged.

    Given equalities in place of the row comparisons, the planner may walk the whole primary key for a status
    that has no rows.
    """
    return f"""
        SELECT id FROM llmspool.tenants AS owner, unnest(%({statuses})s::text[]) AS state, LATERAL (
            {matching} AND (status, tenant, id) >= (state, owner.name, %(lowest)s)
                AND (status, tenant, id) < (state, owner.name, %(highest)s)
            ORDER BY status DESC, tenant DESC, id DESC LIMIT %(limit)s + 1
        ) AS job
        WHERE owner.name = coalesce(%(tenant)s, %(owner)s, owner.name)
    """


def _id_at(moment: datetime | None, slack: float, otherwise: UUID) -> UUID:
    """An id starts with its time in milliseconds, by the clock of the API that made it."""
    if moment is None:
        return otherwise
    return UUID(int=max(int((moment.timestamp() + slack) * 1000), 0) << 80)


async def read_page(db: Database, ids: str, values: Mapping[str, Any], limit: int) -> Page:
    """The newest of the ids that the statement selects. Large results make a page end early."""
    async with db.transaction() as tx:
        candidates = await tx.fetch(
            f"""
            SELECT id, (SELECT coalesce(object_size, length(result)) FROM llmspool.task_results WHERE task_id = id)
            FROM ({ids} ORDER BY id DESC LIMIT %(limit)s + 1) AS newest ORDER BY id DESC
            """,
            {**values, "limit": limit},
        )
        chosen, size = [], 0
        for task_id, result_size in candidates[:limit]:
            if size < MAX_PAGE_BYTES:
                chosen.append(task_id)
                size += result_size or 0
        tasks = await read_tasks(tx, chosen)
    return Page(tasks[::-1], chosen[-1] if len(chosen) < len(candidates) else None)
