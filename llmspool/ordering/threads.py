"""A thread's memory: the latest turns that succeeded, as many as fit the bounds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from llmspool.db.database import Database, Transaction, array
from llmspool.jobs.kind import JobKind
from llmspool.models.prices import BYTES_PER_TOKEN
from llmspool.settings import Settings

# Over a task called `job`. A task's own figures are its totals less what its memory added to them.
_EARLIER = f"""
    SELECT * FROM (
        SELECT *, sum(tokens) OVER newer AS tokens_so_far, sum(size) OVER newer AS size_so_far
        FROM (
            SELECT id, position, input_estimate - memory_tokens + answer_size / {BYTES_PER_TOKEN} AS tokens,
                size - memory_size + answer_size AS size
            FROM llmspool.tasks AS turn, LATERAL (
                SELECT coalesce(object_size, length(result)) FROM llmspool.task_results WHERE task_id = turn.id LIMIT 1
            ) AS answer (answer_size)
            WHERE ordering_key = job.ordering_key AND tenant = job.tenant AND position < job.position AND in_thread
            ORDER BY position DESC LIMIT %(max_turns)s
        ) AS latest
        WINDOW newer AS (ORDER BY position DESC)
    ) AS counted
    WHERE tokens_so_far <= %(max_tokens)s AND size_so_far <= %(max_size)s
"""


class Turn(NamedTuple):
    body: bytes
    body_object: str | None
    result: bytes
    result_object: str | None


def _bounds(settings: Settings) -> dict[str, Any]:
    return {
        "max_turns": settings.thread_max_turns,
        "max_tokens": settings.thread_max_tokens,
        "max_size": settings.max_request_bytes,
    }


async def count_earlier_turns(tx: Transaction, kind: JobKind, ids: Sequence[str]) -> None:
    """Adds their memory to the tasks' estimates, by which limits, spending caps and workers' budgets go."""
    if ids:
        await tx.execute(
            f"""
            UPDATE llmspool.tasks AS job SET (memory_tokens, memory_size, input_estimate, size) = (
                SELECT tokens, size, job.input_estimate - job.memory_tokens + tokens, job.size - job.memory_size + size
                FROM (
                    SELECT coalesce(sum(tokens), 0), coalesce(sum(size), 0) FROM ({_EARLIER}) AS earlier
                ) AS memory (tokens, size)
            )
            WHERE id = ANY (%(ids)s::uuid[])
            """,
            {"ids": array(ids), **_bounds(kind.settings)},
        )


async def read_earlier_turns(db: Database, settings: Settings, ids: Sequence[str]) -> list[list[Turn]]:
    """For each of the tasks, oldest first."""
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            SELECT job.id::text, request.body, request.object, answer.result, answer.object
            FROM llmspool.tasks AS job, LATERAL ({_EARLIER}) AS earlier,
                LATERAL (SELECT * FROM llmspool.task_requests WHERE task_id = earlier.id LIMIT 1) AS request,
                LATERAL (SELECT * FROM llmspool.task_results WHERE task_id = earlier.id LIMIT 1) AS answer
            WHERE job.id = ANY (%(ids)s::uuid[]) ORDER BY earlier.position
            """,
            {"ids": array(ids), **_bounds(settings)},
        )
    turns = defaultdict(list)
    for row in rows:
        turns[row[0]].append(Turn._make(row[1:]))
    return [turns[task_id] for task_id in ids]
