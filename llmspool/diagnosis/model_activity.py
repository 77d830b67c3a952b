"""What each model has lately done, from a bounded sample of its attempts."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from llmspool.db.database import Transaction
from llmspool.diagnosis.evidence import Latency, ModelEvidence
from llmspool.diagnosis.readings import MOST_COUNTED
from llmspool.models.overview import read_overview
from llmspool.models.state import ModelState
from llmspool.spool import Spool

SAMPLE = 1000
PRESENT_SECONDS = 30  # Rates are taken over this long, if it holds enough calls.
ENOUGH_CALLS = 20
LATEST_CALLS = 50
# The usual latency is the best at any of these times before now, so that a long slowdown does not become the norm.
EARLIER_SECONDS = [10, 60, 600, 3600, 86_400]


class _Call(NamedTuple):
    ended_ago: float
    seconds: float
    outcome: str
    http_status: int | None
    error_type: str | None
    output_tokens: int | None


def error_label(error_type: str | None, http_status: int | None) -> str:
    return f"{error_type or 'error'}{f' (HTTP {http_status})' if http_status else ''}"


def per_second(ages: Sequence[float]) -> float:
    """The rate of events, from how long ago each was."""
    return round(len(ages) / max([*ages, 1]), 3)


async def read_models(spool: Spool, window: float) -> list[ModelEvidence]:
    overviews = [await read_overview(spool, name) for name in spool.settings.models]
    async with spool.db.transaction_by_index() as tx:
        arrivals = await _read_arrivals(tx, min(spool.settings.diagnosis_wait_seconds, PRESENT_SECONDS))
        models = [
            ModelEvidence(
                **each.model_dump(include={"name", "state", "limits", "spent", "spending_cap", "fallbacks"}),
                arrivals_per_second=arrivals.get(each.name, 0),
                usual_latency=await _read_usual_latency(tx, each.name),
            )
            for each in overviews
        ]
        for model in models:
            await _add_state(tx, model)
            await _add_calls(tx, model, window)
            await _add_batches(tx, model)
    return models


async def _add_batches(tx: Transaction, model: ModelEvidence) -> None:
    [(model.batch_lines, model.batch_seconds)] = await tx.fetch(
        """
        SELECT coalesce(sum(total - taken), 0), coalesce(date_part('epoch', now() - min(in_progress_at)), 0)
        FROM llmspool.batches WHERE ended_at IS NULL AND status = 'in_progress' AND model = %(model)s AND taken < total
        """,
        {"model": model.name},
    )


async def _read_arrivals(tx: Transaction, seconds: float) -> dict[str, float]:
    """Over no longer than a late task has waited, or the burst that made a backlog would pass for a steady flow."""
    rows = await tx.fetch(
        f"""
        WITH newest AS MATERIALIZED (
            SELECT model, due_at, date_part('epoch', now() - created_at) AS age FROM llmspool.tasks
            ORDER BY id DESC LIMIT {MOST_COUNTED}
        )
        SELECT model, count(*) / (
            SELECT least(%(seconds)s, CASE WHEN count(*) = {MOST_COUNTED} THEN greatest(max(age), 1) END) FROM newest
        )::float8
        FROM newest WHERE age < %(seconds)s AND due_at <= now() GROUP BY model
        """,
        {"seconds": seconds},
    )
    return {model: round(rate, 3) for model, rate in rows}


async def _read_usual_latency(tx: Transaction, model: str) -> Latency | None:
    rows = await tx.fetch(
        f"""
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY date_part('epoch', finished_at - started_at)),
            percentile_cont(0.5) WITHIN GROUP (ORDER BY coalesce(output_tokens, 0))
        FROM unnest(%(earlier)s::int[]) AS ago, LATERAL (
            SELECT * FROM llmspool.attempts WHERE model = %(model)s AND finished_at < now() - ago * interval '1 second'
            ORDER BY finished_at DESC LIMIT 100
        ) AS calls
        WHERE outcome = 'succeeded' GROUP BY ago HAVING count(*) >= {ENOUGH_CALLS} ORDER BY 1 LIMIT 1
        """,
        {"model": model, "earlier": EARLIER_SECONDS},
    )
    return Latency(seconds=round(rows[0][0], 3), output_tokens=rows[0][1]) if rows else None


async def _add_state(tx: Transaction, model: ModelEvidence) -> None:
    [(stored, now)] = await tx.fetch(
        "SELECT (SELECT state::text FROM llmspool.model_states WHERE name = %(model)s), date_part('epoch', now())",
        {"model": model.name},
    )
    state = ModelState.model_validate_json(stored or "{}")
    model.parked_seconds = round(now - state.outage.since, 1) if state.outage else None
    model.slowed_by_provider = state.pace is not None and not state.pace.forgotten(now)
    model.tenant_waits = {
        each.tenant: each.reason for each in state.notices if each.tenant and (each.stale_at or now) >= now
    }


async def _add_calls(tx: Transaction, model: ModelEvidence, window: float) -> None:
    values = {"model": model.name, "window": window}
    rows = await tx.fetch(
        f"""
        SELECT date_part('epoch', now() - finished_at), date_part('epoch', finished_at - started_at), outcome,
            http_status, error_type, output_tokens
        FROM llmspool.attempts WHERE model = %(model)s AND finished_at > now() - %(window)s * interval '1 second'
        ORDER BY finished_at DESC LIMIT {SAMPLE}
        """,
        values,
    )
    running = await tx.fetch(
        f"""
        SELECT date_part('epoch', now() - claimed_at) FROM llmspool.tasks
        WHERE status = 'running' AND called_model = %(model)s AND lease_until > now() ORDER BY 1 LIMIT {LATEST_CALLS}
        """,
        values,
    )
    sample = list(map(_Call._make, rows))
    calls = sample[: max(sum(each.ended_ago < PRESENT_SECONDS for each in sample), ENOUGH_CALLS)]
    answers = [each for each in calls if each.outcome == "succeeded"]
    failed = [each for each in calls if each.outcome == "failed"]
    model.calls = len(calls)
    model.throttled = sum(each.http_status == 429 for each in failed)
    model.errors = Counter(error_label(each.error_type, each.http_status) for each in failed if each.http_status != 429)
    model.answers_per_second = per_second([each.ended_ago for each in answers])
    model.latency = _present_latency(answers[:LATEST_CALLS], [age for (age,) in running])


def _present_latency(answers: Sequence[_Call], running_for: Sequence[float]) -> Latency | None:
    """Calls that hang have not ended, so the last to start count too, with their time so far."""
    started = [(each.ended_ago + each.seconds, each.seconds) for each in answers] + [(age, age) for age in running_for]
    if len(started) < 3:
        return None
    at_least = median(seconds for _, seconds in sorted(started)[:LATEST_CALLS])
    return Latency(
        seconds=round(max(at_least, median([each.seconds for each in answers] or [0])), 3),
        output_tokens=median([each.output_tokens or 0 for each in answers] or [0]),
    )
