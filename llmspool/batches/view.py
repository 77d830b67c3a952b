"""A batch as clients see it. `tenant=None` is the admin, who sees every tenant's."""

import math
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import from_json

from llmspool.batches.ids import BATCH, FILE
from llmspool.batches.turn import LATELY_SECONDS
from llmspool.db.database import Database, Row, Transaction
from llmspool.tasks.reading import conditions
from llmspool.tasks.view import WAITING

_FIELDS = """
    id tenant endpoint input_file output_file error_file completion_window metadata retry_of status created_at
    expires_at in_progress_at cancelling_at ended_at model errors total completed failed input_tokens output_tokens
    cached_tokens reasoning_tokens cost lately_ended moved_at
""".split()  # noqa: SIM905
_SELECT = f"""
    SELECT now(), (SELECT id FROM llmspool.batches WHERE retry_of = batch.id),
        CASE WHEN status = 'in_progress' THEN coalesce(waiting, (
            SELECT nullif(nullif(reason, 'capacity'), 'retry') FROM (
                SELECT * FROM llmspool.tasks WHERE batch_id = batch.id AND status = 'queued' ORDER BY due_at LIMIT 1
            ) AS job, LATERAL ({WAITING}) AS waiting
        )) END,
        {", ".join(_FIELDS)}
    FROM llmspool.batches AS batch
"""


class RequestCounts(BaseModel):
    total: int
    completed: int
    failed: int


class BatchUsage(BaseModel):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: dict[str, int]
    output_tokens_details: dict[str, int]


class LineError(BaseModel):
    code: str = Field(examples=["invalid_json_line"])
    message: str
    param: str | None
    line: int | None


class LineErrors(BaseModel):
    object: Literal["list"] = "list"
    data: list[LineError]


class Batch(BaseModel):
    id: str = Field(examples=["batch_019b7d2e5f3a7b218c4d2e9f6a1b0c57"])
    object: Literal["batch"] = "batch"
    endpoint: str
    model: str | None = Field(description="The configured model.")
    status: Literal["validating", "failed", "in_progress", "completed", "expired", "cancelling", "cancelled"]
    errors: LineErrors | None
    input_file_id: str
    output_file_id: str | None
    error_file_id: str | None
    completion_window: str
    created_at: int
    in_progress_at: int | None
    expires_at: int | None
    cancelling_at: int | None
    finalizing_at: int | None = None
    completed_at: int | None = None
    failed_at: int | None = None
    expired_at: int | None = None
    cancelled_at: int | None = None
    request_counts: RequestCounts
    metadata: dict[str, str] | None
    usage: BatchUsage = Field(description="Of every call for the lines that have ended.")
    cost: float | None = Field(description="Likewise. Null while no call has had a price.")
    seconds_left: float | None = Field(description="At the pace of the last minutes.")
    waiting: str | None = Field(description="Why its lines are held back: a task's reasons, or `tenant_cap`.")
    tenant: str
    retry_of: str | None
    retried_by: str | None


async def read_batch(source: Database | Transaction, tenant: str | None, batch_id: str) -> Batch:
    rows = await source.fetch(
        f"{_SELECT} WHERE id = %(id)s AND tenant = coalesce(%(tenant)s, tenant)", {"id": batch_id, "tenant": tenant}
    )
    if not rows:
        raise BATCH.missing()
    return _batch(rows[0])


async def list_batches(db: Database, tenant: str | None, after: str | None, limit: int) -> list[Batch]:
    values = {"tenant": tenant, "after": after, "limit": limit}
    wanted = conditions({"tenant": "tenant = ?", "after": "id < ?"}, values)
    return list(map(_batch, await db.fetch(f"{_SELECT} WHERE {wanted} ORDER BY batch.id DESC LIMIT %(limit)s", values)))


def _batch(row: Row) -> Batch:
    now, retried_by, waiting, *rest = row
    stored = dict(zip(_FIELDS, rest, strict=True))
    times = {name: value and int(value.timestamp()) for name, value in stored.items() if name.endswith("_at")}
    if ended := times["ended_at"]:
        times[f"{stored['status']}_at"] = ended
        times["finalizing_at"] = times.get("completed_at")
    shown = {
        "id": BATCH.public(stored["id"]),
        "errors": {"data": from_json(stored["errors"])} if ended and stored["errors"] else None,
        "input_file_id": FILE.public(stored["input_file"]),
        "output_file_id": FILE.public(stored["output_file"]) if ended and stored["completed"] else None,
        "error_file_id": FILE.public(stored["error_file"]) if ended and stored["failed"] else None,
        "request_counts": stored if stored["in_progress_at"] else stored | {"total": 0},
        "metadata": from_json(stored["metadata"]),
        "usage": {
            "input_tokens": stored["input_tokens"],
            "output_tokens": stored["output_tokens"],
            "total_tokens": stored["input_tokens"] + stored["output_tokens"],
            "input_tokens_details": {"cached_tokens": stored["cached_tokens"]},
            "output_tokens_details": {"reasoning_tokens": stored["reasoning_tokens"]},
        },
        "cost": stored["cost"] and round(stored["cost"], 9),
        "seconds_left": _seconds_left(stored, now) if waiting in (None, "rate_limit") else None,
        "waiting": waiting,
        "retry_of": stored["retry_of"] and BATCH.public(stored["retry_of"]),
        "retried_by": retried_by and BATCH.public(retried_by),
    }
    return Batch.model_validate(stored | times | shown)


def _seconds_left(stored: dict[str, Any], now: datetime) -> float | None:
    if stored["status"] != "in_progress":
        return None
    running, still = ((now - stored[name]).total_seconds() / LATELY_SECONDS for name in ("in_progress_at", "moved_at"))
    lines = stored["lately_ended"] * math.exp(-still)
    if lines < 0.1:
        return None
    seconds = LATELY_SECONDS * (1 - math.exp(-running))  # The time behind those lines, faded as they are.
    return float(round((stored["total"] - stored["completed"] - stored["failed"]) * seconds / lines, 1))
