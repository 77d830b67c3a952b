"""A job's calls, as clients see them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from llmspool.db.database import Database, Transaction, array
from llmspool.jobs.kind import JobKind

Moment = Annotated[datetime, AfterValidator(lambda moment: moment.astimezone(UTC))]


class Error(BaseModel):
    type: str = Field(
        description="An open set: invalid_request, context_length, content_filtered, invalid_output, timeout, "
        "provider_error, deadline_exceeded, worker_lost, "
        "unreadable_message, model_not_allowed, internal_error.",
        examples=["provider_error"],
    )
    message: str = Field(examples=["HTTP 503: The server is overloaded."])


class Usage(BaseModel):
    input_tokens: int | None = Field(examples=[16])
    output_tokens: int | None = Field(examples=[40])


class KafkaPosition(BaseModel):
    topic: str = Field(examples=["llm.jobs"])
    partition: int = Field(examples=[3])
    offset: int = Field(examples=[1207])


class Attempt(BaseModel):
    run: int = Field(examples=[1])
    number: int = Field(description="Counts from 1 in each run.", examples=[1])
    outcome: Literal["running", "succeeded", "failed", "lost", "handed_back", "aborted"] = Field(
        description="`lost`: its worker stopped renewing the lease. `handed_back`: its worker was shut down. "
        "`aborted`: the task was cancelled, or answered by an earlier call, meanwhile.",
        examples=["succeeded"],
    )
    possibly_billed: bool = Field(description="The provider may have charged, yet no answer came back.")
    model: str | None = Field(description="The configured model that was called.", examples=["default"])
    worker: str = Field(description="Host and process id.", examples=["worker-0:7"])
    message: KafkaPosition | None = Field(description="Where the dispatch was read, once its worker has said.")
    started_at: Moment
    finished_at: Moment | None
    http_status: int | None = Field(examples=[200])
    usage: Usage | None
    cost: float | None = Field(description="From the configured prices.", examples=[0.000048])
    error: Error | None


async def read_attempts(source: Database | Transaction, kind: JobKind, ids: Sequence[str]) -> dict[str, list[Attempt]]:
    """Oldest first, with the call in progress last."""
    rows = await source.fetch(
        f"""
        SELECT job_id, json_build_object(
            'run', run, 'number', number, 'outcome', outcome, 'possibly_billed', possibly_billed,
            'model', model, 'worker', worker, 'started_at', started_at, 'finished_at', finished_at,
            'http_status', http_status, 'cost', cost,
            'message', CASE WHEN kafka_topic IS NOT NULL THEN
                json_build_object('topic', kafka_topic, 'partition', kafka_partition, 'offset', kafka_offset) END,
            'usage', CASE WHEN coalesce(input_tokens, output_tokens) IS NOT NULL THEN
                json_build_object('input_tokens', input_tokens, 'output_tokens', output_tokens) END,
            'error', CASE WHEN error_type IS NOT NULL THEN
                json_build_object('type', error_type, 'message', error_message) END
        )::text, dispatch
        FROM llmspool.attempts WHERE job_id = ANY (%(ids)s::uuid[])
        UNION ALL
        SELECT id, json_build_object(
            'run', run, 'number', attempts, 'outcome', 'running', 'possibly_billed', false,
            'model', {kind.model}, 'worker', worker, 'started_at', claimed_at, 'finished_at', NULL,
            'http_status', NULL, 'message', NULL, 'usage', NULL, 'cost', NULL, 'error', NULL
        )::text, dispatch
        FROM {kind.table} AS job WHERE id = ANY (%(ids)s::uuid[]) AND lease_until IS NOT NULL
        ORDER BY dispatch
        """,
        {"ids": array(ids)},
    )
    attempts: dict[str, list[Attempt]] = {job_id: [] for job_id in ids}
    for job_id, attempt, _ in rows:
        attempts[job_id].append(Attempt.model_validate_json(attempt))
    return attempts
