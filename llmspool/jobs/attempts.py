"""Writes the record of every call, and with it the usage."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Literal

from msgspec import Struct

from llmspool.db.database import Transaction, array, records
from llmspool.db.signals import Signal
from llmspool.jobs.counting import count_attempts
from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import Report
from llmspool.models.usage import add_attempts
from llmspool.overview.history import add_calls

_LATER_TRUTH = """
    finished_at, outcome, possibly_billed, kafka_topic, kafka_partition, kafka_offset, http_status,
    input_tokens, output_tokens, cost, possible_cost, error_type, error_message
"""
_USED = (
    "tenant, model, started_at, finished_at, outcome, input_tokens, output_tokens, cost, possibly_billed, possible_cost"
)
_WAITS = "json_to_recordset(%(waits)s) AS waits (tenant text, calls int, seconds float8)"
_INSERT = f"""
    INSERT INTO llmspool.attempts AS earlier (
        job_id, dispatch, run, number, tenant, worker, model, started_at, {_LATER_TRUTH}
    )
    SELECT id, dispatch, run, number, tenant, %(worker)s, model, at, at + micros * interval '1 microsecond',
        outcome, billed IS TRUE, topic, partition, "offset", status, input, output, cost,
        CASE WHEN billed OR (outcome = 'succeeded' AND cost IS NULL) THEN reserved END, error, message
    FROM json_to_recordset(%(attempts)s) AS given (
        id uuid, dispatch int, run int, number int, tenant text, at timestamptz, micros bigint, outcome text,
        topic text, partition int, "offset" bigint, model text, billed bool, status int, input int, output int,
        cost float8, reserved float8, error text, message text
    )
"""
_COUNT = f"charted AS ({add_calls('changes', _WAITS)}) {add_attempts('changes')}"
_RECORD_NEW = f"WITH changes AS ({_INSERT} RETURNING {_USED}, 1 AS sign), {_COUNT}"
# A call first recorded as lost or aborted gets its real outcome if that turns up after all.
_RECORD_OR_CORRECT = f"""
    WITH written AS (
        {_INSERT} ON CONFLICT (job_id, dispatch) DO UPDATE
        SET ({_LATER_TRUTH}) = (SELECT {_LATER_TRUTH} FROM (SELECT excluded.*) AS new)
        WHERE excluded.outcome IN ('succeeded', 'failed', earlier.outcome)
        RETURNING *, xmax <> 0 AS replaced
    ), changes AS (
        SELECT {_USED}, 1 AS sign FROM written
        UNION ALL
        SELECT before.*, -1 FROM written, LATERAL (
            SELECT {_USED} FROM llmspool.attempts WHERE (job_id, dispatch) = (written.job_id, written.dispatch) LIMIT 1
        ) AS before WHERE replaced
    ), {_COUNT}
"""


class _Given(Struct, omit_defaults=True, gc=False):
    id: str
    dispatch: int
    run: int
    number: int
    tenant: str
    at: datetime
    micros: int
    outcome: str
    topic: str
    partition: int
    offset: int
    model: str | None = None
    billed: bool = False
    status: int | None = None
    input: int | None = None
    output: int | None = None
    cost: float | None = None
    reserved: float | None = None
    error: str | None = None
    message: str | None = None


async def record_attempts(
    tx: Transaction, kind: JobKind, worker: str, current: Sequence[Report], late: Sequence[Report]
) -> None:
    """The jobs are locked. A `current` call is the one that its job still waits for, and so has no record yet."""
    if not (current or late):
        return
    waits, attempts = defaultdict(list), []
    for report in (*current, *late):
        claim, outcome, origin = report.claim, report.outcome, report.origin
        if report.model:
            waits[claim.tenant].append(claim.waited)
        attempts.append(
            _Given(
                claim.id, claim.dispatch, claim.run, claim.attempt, claim.tenant, claim.claimed_at,
                int(report.seconds * 1e6), outcome.name, origin.topic, origin.partition, origin.offset, report.model,
                outcome.possibly_billed, outcome.http_status, outcome.input_tokens, outcome.output_tokens,
                outcome.cost, claim.reserved_cost, outcome.error_type, outcome.error_message,
            )
        )  # fmt: skip
    waited = ({"tenant": name, "calls": len(each), "seconds": sum(each)} for name, each in waits.items())
    await tx.execute(
        _RECORD_OR_CORRECT if late else _RECORD_NEW,
        {"worker": worker, "waits": records(waited), "attempts": records(attempts)},
        prepare=True,
    )
    counted = [(each.model, each.outcome, each.error, each.billed) for each in attempts[: len(current)]]
    tx.after_commit(partial(count_attempts, kind, counted))


async def close_running_attempts(
    tx: Transaction, kind: JobKind, ids: Sequence[str], outcome: Literal["lost", "aborted"]
) -> None:
    """Records the calls of those jobs that are running, since their workers may never report."""
    if not ids:
        return
    models = await tx.fetch(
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
        ), used AS ({add_attempts("written")}), charted AS ({add_calls("written")})
        SELECT model FROM written
        """,
        {"ids": array(ids), "outcome": outcome, "billable": kind.billable},
    )
    tx.after_commit(partial(count_attempts, kind, [(model, outcome, None, kind.billable) for (model,) in models]))


async def abort_calls(tx: Transaction, kind: JobKind, ids: Sequence[str]) -> None:
    """For jobs about to end other than by their running call: records it, and tells its worker to stop."""
    if ids:
        await close_running_attempts(tx, kind, ids, "aborted")
        tx.signal(Signal.CALLS_UNWANTED, ids)
