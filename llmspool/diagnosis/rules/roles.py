"""PostgreSQL, relays and workers that are gone or behind."""

from collections.abc import Iterator, Sequence

from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.presence import Presence
from llmspool.diagnosis.rules.wording import counted, duration, listed

NOT_REACHING_WORKERS = "No: the tasks are not reaching the workers."


def outbox_fact(evidence: Evidence) -> str:
    if not (outbox := evidence.outbox).due:
        return "No message is due in the outbox yet."
    return f"Due in the outbox: {counted(outbox.due, 'message')}, the oldest for {duration(outbox.oldest_due_seconds)}."


def postgres_down(evidence: Evidence) -> Iterator[Finding]:
    yield Finding(
        cause="postgres_down",
        summary="PostgreSQL does not answer in time. While that lasts, no task is accepted, started or finished.",
        evidence=[f"Asking it failed: {evidence.database_error}"],
        next_step="Check the server at DATABASE_URL, its disk and its connection limit. "
        "If it is up, this process may have had no free connection: see LLMSPOOL_DATABASE_CONNECTIONS. "
        "Leave the workers running: they keep paid answers until it is back.",
        more_workers="No: each would only add connections.",
    )


def relay_down(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.live_relays:
        yield Finding(
            cause="relay_down",
            summary="No relay is running. Tasks are accepted and safe, but none reaches Kafka.",
            evidence=[_last_heard("relay", evidence.relays), outbox_fact(evidence)],
            next_step="Start one with `llmspool relay`. If one is running, it is frozen or cut off from PostgreSQL: "
            "read its log, and restart it.",
            more_workers=NOT_REACHING_WORKERS,
        )


def relay_behind(evidence: Evidence) -> Iterator[Finding]:
    if evidence.live_relays and evidence.outbox.oldest_due_seconds >= evidence.wait_seconds:
        yield Finding(
            cause="relay_behind",
            summary="The relay is running, but publishes late.",
            evidence=[outbox_fact(evidence), f"Relays: {listed(each.name for each in evidence.live_relays)}."],
            next_step="Look for `step failed` and `kafka refused messages` in its log. "
            "If it is only busy, start another with `llmspool relay`.",
            more_workers=NOT_REACHING_WORKERS,
        )


def no_workers(evidence: Evidence) -> Iterator[Finding]:
    if evidence.live_workers:
        return
    due = sum(queue.due for queue in evidence.queues)
    oldest = max((queue.oldest_due_seconds for queue in evidence.queues), default=0)
    waiting = f"Waiting: {counted(due, 'task')}, the oldest for {duration(oldest)}." if due else "No task waits yet."
    yield Finding(
        cause="no_workers",
        summary="No worker is running. Tasks and webhooks are safe, but none starts.",
        evidence=[_last_heard("worker", evidence.workers), waiting],
        next_step="Start one with `llmspool worker`. If one is running, it is frozen or cut off from PostgreSQL: "
        "read its log, and restart it.",
        more_workers="Yes: at least one is needed.",
    )


def process_lost(evidence: Evidence) -> Iterator[Finding]:
    """With none of a role left, a stronger finding has said so."""
    roles: list[tuple[str, Sequence[Presence], int]] = [
        ("worker", evidence.workers, len(evidence.live_workers)),
        ("relay", evidence.relays, len(evidence.live_relays)),
    ]
    for role, processes, left in roles:
        lost = [each for each in processes if not each.alive and each.silent_seconds < evidence.window_seconds]
        if lost and left:
            yield Finding(
                cause="process_lost",
                summary=f"{counted(len(lost), role)} died or froze. The work moves to the {left:,} still running.",
                evidence=[f"Silent: {listed(f'{each.name} for {duration(each.silent_seconds)}' for each in lost)}."],
                next_step="Find out why from its log, and look for an out-of-memory kill. Replace it if nothing has.",
                subject=role,
            )


def _last_heard(role: str, processes: Sequence[Presence]) -> str:
    if not processes:
        return f"No {role} has reported: all were stopped, or none was started on this database."
    last = min(processes, key=lambda each: each.silent_seconds)
    if last.alive:
        return f"The last {role}, {last.name}, is shutting down."
    return f"The last {role}, {last.name}, fell silent {duration(last.silent_seconds)} ago without signing off."
