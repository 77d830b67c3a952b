"""The record of every call."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from llmspool.db.database import Database, Transaction, array, records
from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import Report
from llmspool.models.usage import add_attempts

_LATER_TRUTH = """
    finished_at, outcome, possibly_billed, kafka_topic, kafka_partition, kafka_offset, http_status,
    input_tokens, output_tokens, cost, possible_cost, error_type, error_message
"""
_USED = "tenant, model, started_at, input_tokens, output_tokens, cost, possibly_billed, possible_cost"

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


async def record_attempts(tx: Transaction, worker: str, reports: Sequence[Report]) -> None:
    """A call first recorded as lost or aborted gets its real outcome if that turns up after all."""
    if not reports:
        return
    await tx.execute(
        f"""
        WITH written AS (
            INSERT INTO llmspool.attempts AS earlier (
                job_id, dispatch, run, number, tenant, worker, model, started_at, {_LATER_TRUTH}
            )
            SELECT id, dispatch, run, number, tenant, %(worker)s, model, at, at + seconds * interval '1 second',
                outcome, billed, topic, partition, "offset", status, input, output, cost,
                CASE WHEN billed OR (outcome = 'succeeded' AND cost IS NULL) THEN reserved END, error, message
            FROM json_to_recordset(%(attempts)s) AS given (
                id uuid, dispatch int, run int, number int, tenant text, at timestamptz, seconds float8,
                outcome text, billed bool, model text, topic text, partition int, "offset" bigint, status int,
                input int, output int, cost float8, reserved float8, error text, message text
            )
            ON CONFLICT (job_id, dispatch) DO UPDATE
            SET ({_LATER_TRUTH}) = (SELECT {_LATER_TRUTH} FROM (SELECT excluded.*) AS new)
            WHERE excluded.outcome IN ('succeeded', 'failed', earlier.outcome)
            RETURNING *, xmax <> 0 AS replaced
        ), changes AS (
            SELECT {_USED}, 1 AS sign FROM written
            UNION ALL
            SELECT before.*, -1 FROM written, LATERAL (
                SELECT {_USED} FROM llmspool.attempts WHERE (job_id, dispatch) = (written.job_id, written.dispatch)
                LIMIT 1
            ) AS before WHERE replaced
        )
        {add_attempts("changes")}
        """,
        {
            "worker": worker,
            "attempts": records(
                {
                    "id": claim.id,
                    "dispatch": claim.dispatch,
                    "run": claim.run,
                    "number": claim.attempt,
                    "tenant": claim.tenant,
                    "cost": outcome.cost,
                    "reserved": claim.reserved_cost,
                    "at": claim.claimed_at,
                    "seconds": seconds,
                    "outcome": outcome.name,
                    "billed": outcome.possibly_billed,
                    "model": model,
                    "topic": origin.topic,
                    "partition": origin.partition,
                    "offset": origin.offset,
                    "status": outcome.http_status,
                    "input": outcome.input_tokens,
                    "output": outcome.output_tokens,
                    "error": outcome.error_type,
                    "message": outcome.error_message,
                }
                for claim, outcome, origin, seconds, model in reports
            ),
        },
    )


async def close_running_attempts(
    tx: Transaction, kind: JobKind, ids: Sequence[str], outcome: Literal["lost", "aborted"]
) -> None:
    """Records the calls of those jobs that are running, since their workers may never report."""
    if not ids:
        return
    await tx.execute(
        f"""
        WITH written AS (
            INSERT INTO llmspool.attempts (
                job_id, dispatch, run, number, tenant, started_at, finished_at, outcome, possibly_billed, worker,
                model, possible_cost
            )
            SELECT id, dispatch, run, attempts, tenant, claimed_at, clock_timestamp(), %(outcome)s, %(billable)s,
                worker, {kind.model}, {kind.reserved_cost}
            FROM {kind.table} AS job WHERE id = ANY (%(ids)s::uuid[]) AND lease_until IS NOT NULL
            RETURNING {_USED}, 1 AS sign
        )
        {add_attempts("written")}
        """,
        {"ids": array(ids), "outcome": outcome, "billable": kind.billable},
    )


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
