"""Moves the metrics for a batch of jobs, once what happened to them is committed.

The usual task is counted from what the worker holds already, since even a sum in SQL costs more to plan.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import Claim, Report
from llmspool.kafka.topics import WEBHOOKS, lane_of, model_of
from llmspool.telemetry import metrics
from llmspool.telemetry.metrics import error_label


def count_waits(claims: Iterable[Claim]) -> None:
    by_queue = defaultdict(list)
    for claim in claims:
        by_queue[claim.queue].append(claim.waited)
    for queue, seconds in by_queue.items():
        metrics.WAIT.observe((queue,), seconds)


def count_attempts(kind: JobKind, attempts: Iterable[tuple[str | None, str, str | None, bool]]) -> None:
    """Each is its model, outcome and error type, and whether it may have been billed."""
    for (model, outcome, error_type, possibly_billed), count in Counter(attempts).items():
        if kind.billable:
            metrics.MODEL_CALLS.values[model or "", outcome, error_label(error_type, metrics.CALL_ERRORS)] += count
            metrics.POSSIBLY_BILLED.values[(model or "",)] += count * possibly_billed
        else:
            metrics.WEBHOOK_ATTEMPTS.values[outcome, error_label(error_type, metrics.WEBHOOK_ERRORS)] += count


def count_usage(kind: JobKind, calls: Sequence[Report]) -> None:
    """Only the worker that made a call knows these, also if another role has recorded the call as lost or aborted."""
    if not kind.billable:
        metrics.WEBHOOK_SECONDS.observe((), [call.seconds for call in calls])
        return
    for model in {call.model for call in calls}:
        seconds, input_tokens, output_tokens, cost = [], 0, 0, 0.0
        for call in calls:
            if call.model == model:
                seconds.append(call.seconds)
                outcome = call.outcome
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


def count_endings(endings: Iterable[tuple[str, str, str | None]]) -> None:
    for (queue, status, error_type), count in Counter(endings).items():
        if queue == WEBHOOKS:
            metrics.WEBHOOKS_ENDED.values[(status,)] += count
        else:
            error = error_label(error_type, metrics.TASK_ERRORS)
            metrics.TASKS_ENDED.values[lane_of(queue), model_of(queue), status, error] += count
