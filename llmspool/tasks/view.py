"""A task as clients see it."""

from collections.abc import Iterable
from datetime import datetime
from itertools import starmap
from typing import Any

import orjson
from msgspec import Struct

from llmspool.db.database import ANY_OF_IDS, Transaction, array

ENDED = ("succeeded", "failed", "cancelled")
STATUSES = ("queued", "running", *ENDED)

TASK_COLUMNS = """
    job.id::text, job.tenant, job.model, job.lane, job.created_at, job.external_id, request.metadata, job.webhook_url,
    job.status, job.run, job.attempts, job.started_at, job.finished_at, answer.result,
    job.error_type, job.error_message, waiting.reason, waiting.until,
    job.dismissed_at, request.origin::text, job.ordering_key, job.in_thread, job.callback_topic, request.callback,
    answer.object, job.traceparent
"""
# Its own due time, if that is ahead; else its key's turn; else its model's notices; else why it was last set aside.
WAITING = """
    SELECT reason, until FROM (
        SELECT 0, CASE WHEN job.held THEN 'not_before' ELSE coalesce(job.waiting_reason, 'retry') END, job.due_at
        WHERE job.due_at > now()
        UNION ALL
        SELECT 0.5, 'ordering', NULL WHERE job.waiting_reason = 'ordering'
        UNION ALL
        SELECT rank, reason, to_timestamp(until) FROM llmspool.model_states, ROWS FROM (
            jsonb_to_recordset(state -> 'notices') AS (reason text, tenant text, until float8, stale_at float8)
        ) WITH ORDINALITY AS notice (reason, tenant, until, stale_at, rank)
        WHERE name = job.model AND coalesce(notice.tenant, job.tenant) = job.tenant
            AND (to_timestamp(stale_at) > now()) IS NOT FALSE
        UNION ALL
        SELECT 1e6, CASE WHEN job.held OR job.waiting_reason IN ('unknown_model', 'object_store')
            THEN job.waiting_reason ELSE 'capacity' END, NULL
    ) AS reasons (rank, reason, until)
    WHERE job.status = 'queued' ORDER BY rank LIMIT 1
"""
TASK_CONTENT = f"""
    JOIN llmspool.task_requests AS request ON request.task_id = job.id
    LEFT JOIN llmspool.task_results AS answer ON answer.task_id = job.id
    LEFT JOIN LATERAL ({WAITING}) AS waiting ON true
"""
SELECT_TASKS = f"SELECT {TASK_COLUMNS} FROM llmspool.tasks AS job {TASK_CONTENT}"


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


class TaskRow(Struct):
    id: str
    tenant: str
    model: str | None
    lane: str
    created_at: datetime
    external_id: str | None
    metadata: bytes
    webhook_url: str | None
    status: str = "queued"
    run: int = 1
    attempts: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    result: bytes | None = None
    error_type: str | None = None
    error_message: str | None = None
    waiting_reason: str | None = None
    waiting_until: datetime | None = None
    dismissed_at: datetime | None = None
    origin: str | None = None
    ordering_key: str | None = None
    in_thread: bool = False
    callback_topic: str | None = None
    callback: bytes | None = None
    result_object: str | None = None  # `with_result` fetches it.
    traceparent: str | None = None

    def public(self) -> dict[str, Any]:
        """For `to_json`. Stored JSON goes out as it is, unparsed."""
        return {
            "id": self.id,
            "status": self.status,
            "model": self.model,
            "lane": self.lane,
            "run": self.run,
            "attempts": self.attempts,
            "created_at": self.created_at,
            "started_at": self.started_at,
            "finished_at": self.finished_at,
            "external_id": self.external_id,
            "metadata": orjson.Fragment(self.metadata),
            "result": self.result and orjson.Fragment(self.result),
            "error": self.error_type and {"type": self.error_type, "message": self.error_message},
            "waiting": self.waiting_reason and {"reason": self.waiting_reason, "until": self.waiting_until},
            "tenant": self.tenant,
            "dismissed_at": self.dismissed_at,
            "origin": self.origin and orjson.Fragment(self.origin),
            "ordering_key": None if self.in_thread else self.ordering_key,
            "thread_id": self.ordering_key if self.in_thread else None,
        }


async def read_tasks(tx: Transaction, ids: Iterable[str]) -> list[TaskRow]:
    """Oldest first, whoever they belong to."""
    rows = await tx.fetch(f"{SELECT_TASKS} WHERE job.id = ANY (%(ids)s::uuid[]) ORDER BY job.id", {"ids": array(ids)})
    return list(starmap(TaskRow, rows))


async def read_just_ended(tx: Transaction, ids: Iterable[str]) -> list[TaskRow]:
    """As `read_tasks`, without the results, which whoever ended them has at hand."""
    rows = await tx.fetch(
        f"""
        SELECT {TASK_COLUMNS} FROM llmspool.tasks AS job,
            LATERAL (
                SELECT metadata, origin, callback FROM llmspool.task_requests WHERE task_id = job.id LIMIT 1
            ) AS request,
            (VALUES (NULL::bytea, NULL)) AS answer (result, object), (VALUES (NULL, NULL)) AS waiting (reason, until)
        WHERE job.id = {ANY_OF_IDS} ORDER BY job.id
        """,
        {"ids": array(ids)},
        prepare=True,
    )
    return list(starmap(TaskRow, rows))
