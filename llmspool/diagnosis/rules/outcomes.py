"""What comes after the calls: webhooks and dead letters."""

from collections.abc import Iterator

from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.readings import MOST_COUNTED
from llmspool.diagnosis.rules.wording import MOST_LISTED, counted, duration, listed, rate

FAILURES_IN_A_ROW = 3


def receivers(evidence: Evidence, *, explained: bool) -> Iterator[Finding]:
    backlog = evidence.webhooks
    down = [each for each in evidence.receivers if each.failures >= FAILURES_IN_A_ROW]
    for receiver in down[:MOST_LISTED]:
        yield Finding(
            cause="receiver_down",
            summary=f"The webhook receiver {receiver.host} is failing. The results are stored, and can be read.",
            evidence=[
                f"It has accepted none of the last {receiver.failures:,} attempts: {receiver.last_error}.",
                f"Undelivered: at least {counted(receiver.failing, 'webhook')} of tenant {receiver.tenant}.",
            ],
            next_step="Mend the receiver. Retries go on for three days; to send them at once: "
            f"`llmspool redeliver --tenant {receiver.tenant} --created-after TIME --status queued`.",
            more_workers="No: the receiver would fail their calls too.",
            subject=f"{receiver.host} of {receiver.tenant}",
        )
    if backlog.oldest_due_seconds >= evidence.wait_seconds and not (down or explained):
        busiest = sorted((each for each in evidence.receivers if each.running), key=lambda each: -each.running)
        pace = evidence.webhooks_per_second
        yield Finding(
            cause="receiver_slow",
            summary="Webhooks are queueing for a slow receiver.",
            evidence=[
                f"Waiting: {counted(backlog.due, 'webhook')}, the oldest for {duration(backlog.oldest_due_seconds)}.",
                f"In progress: {listed(f'{each.running:,} to {each.host}' for each in busiest) or 'none'}.",
                f"Delivered: {rate(pace)}. The time to drain leaves out those still to come.",
            ],
            next_step="Make the receiver answer before it does its work, or raise LLMSPOOL_WEBHOOK_HOST_CONCURRENCY.",
            more_workers="Only if the receiver can take more calls at once: each worker adds its own.",
            seconds_to_drain=round(backlog.due / pace, 1) if pace else None,
        )


def dead_letters(evidence: Evidence) -> Iterator[Finding]:
    if new := evidence.new_dead_letters:
        count, total = sum(each.count for each in new), sum(each.count for each in evidence.dead_letters)
        kinds = (f"{each.count:,} {each.error_type}{f' on {each.model}' if each.model else ''}" for each in new)
        amount = f"{'at least ' * (count >= MOST_COUNTED)}{count:,}"
        yield Finding(
            cause="dead_letters",
            summary=f"The dead-letter list grew by {amount} in the last {duration(evidence.window_seconds)}.",
            evidence=[f"New: {listed(kinds)}.", f"The list holds {counted(total, 'task')}."],
            next_step=f"See why with `llmspool dlq list --error-type {new[0].error_type}`. "
            "Mend the cause, then `llmspool dlq requeue`, or `llmspool dlq dismiss`.",
            subject=new[0].error_type,
        )
