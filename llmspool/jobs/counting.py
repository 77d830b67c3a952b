"""Moves the metrics for a batch of jobs, once what happened to them is committed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from llmspool.db.database import Row
from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import NotCalled, Report
from llmspool.kafka.topics import WEBHOOKS, lane_of, model_of
from llmspool.telemetry import metrics
from llmspool.telemetry.metrics import error_label


def count_waits(waits: Iterable[tuple[str, float]]) -> None:
    by_queue = defaultdict(list)
    for queue, seconds in waits:
        by_queue[queue].append(seconds)
    for queue, all_seconds in by_queue.items():
        metrics.WAIT.observe((queue,), all_seconds)


def summary_of_attempts(attempts: str) -> str:
    """The end of a statement, which selects what `count_attempts` takes."""
    return f"""
        SELECT model, outcome, error_type, count(*), count(*) FILTER (WHERE possibly_billed)
        FROM {attempts} GROUP BY 1, 2, 3
    """


def count_attempts(kind: JobKind, summary: Sequence[Row]) -> None:
    for model, outcome, error_type, count, possibly_billed in summary:
        if kind.billable:
            metrics.MODEL_CALLS.values[model or "", outcome, error_label(error_type, metrics.CALL_ERRORS)] += count
            metrics.POSSIBLY_BILLED.values[(model or "",)] += possibly_billed
        else:
            metrics.WEBHOOK_ATTEMPTS.values[outcome, error_label(error_type, metrics.WEBHOOK_ERRORS)] += count


def count_usage(kind: JobKind, reports: Sequence[Report]) -> None:
    """Only the worker that made a call knows these, also if another role has recorded the call as lost or aborted."""
    called = [report for report in reports if type(report.outcome) is not NotCalled]
    if not kind.billable:
        metrics.WEBHOOK_SECONDS.observe((), [report.seconds for report in called])
        return
    for model in {report.model for report in called}:
        seconds, input_tokens, output_tokens, cost = [], 0, 0, 0.0
        for _, outcome, _, took, called_model in called:
            if called_model == model:
                seconds.append(took)
                input_tokens += outcome.input_tokens or 0
                output_tokens += outcome.output_tokens or 0
                cost += outcome.cost or 0
        name = model or ""
        metrics.CALL_SECONDS.observe((name,), seconds)
        metrics.TOKENS.values[name, "input"] += input_tokens
        metrics.TOKENS.values[name, "output"] += output_tokens
        metrics.COST.values[(name,)] += cost


def count_retries(retries: Iterable[tuple[str, str, bool]]) -> None:
    for queue, cause, possibly_billed in retries:
        metrics.RETRIES.values[queue, cause] += 1
        if possibly_billed:
            metrics.BILLED_REPEATS.values[(queue,)] += 1


def count_endings(summary: Sequence[Row]) -> None:
    for queue, status, error_type, count, seconds, _ in summary:
        if queue == WEBHOOKS:
            metrics.WEBHOOKS_ENDED.values[(status,)] += count
            continue
        pair = lane_of(queue), model_of(queue)
        metrics.TASKS_ENDED.values[(*pair, status, error_label(error_type, metrics.TASK_ERRORS))] += count
        if seconds:
            metrics.TASK_SECONDS.observe(pair, seconds)
