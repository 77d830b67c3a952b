"""Compares what clients were told with what the model server, the receiver and the output topic saw."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Record = Mapping[str, Any]


class Announcement(NamedTuple):
    """A webhook, a result event or a line of a batch's output."""

    event_id: str
    task: Record  # What it says of the task.
    arrived: bool = True


@dataclass
class Evidence:
    """Each mapping is by the task's key."""

    accepted: Mapping[str, str | None]  # With the task's id, if the client was told it.
    tasks: Sequence[Record]
    calls: Mapping[str, Sequence[Record]]
    announcements: Mapping[str, Sequence[Announcement]]
    attempts_of: Callable[[str], Sequence[Record]]
    meant_to_fail: set[str]
    lines: Sequence[Sequence[str]] = ()  # The keys of each ordering key's tasks, in order.
    had_a_lost_call: Collection[str] = ()


@dataclass
class Findings:
    """Each list holds keys."""

    ended: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    stored_twice: list[str] = field(default_factory=list)
    called_twice: list[str] = field(default_factory=list)
    called_twice_without_a_record: list[str] = field(default_factory=list)
    webhooks_missed: list[str] = field(default_factory=list)
    results_missed: list[str] = field(default_factory=list)
    wrong_outcome: list[str] = field(default_factory=list)
    out_of_order: list[str] = field(default_factory=list)


def key_of(task: Record) -> str:
    return str(task["external_id"] or task["metadata"].get("custom_id"))


def audit(evidence: Evidence) -> Findings:
    findings = Findings()
    by_id, by_key = {task["id"]: task for task in evidence.tasks}, {key_of(task): task for task in evidence.tasks}
    stored = Counter(map(key_of, evidence.tasks))

    for key, task_id in evidence.accepted.items():
        task = by_id.get(task_id) if task_id else by_key.get(key)
        calls, announced = evidence.calls.get(key, ()), evidence.announcements.get(key, ())
        # A call that the model refused was not paid for, and is meant to be repeated.
        if len(billed := [call for call in calls if call.get("status", 200) == 200]) > 1:
            findings.called_twice.append(key)
            if task is None or _calls_on_record(evidence.attempts_of(task["id"])) < len(billed):
                findings.called_twice_without_a_record.append(key)

        if task is None or task["finished_at"] is None:
            findings.lost.append(key)
            continue
        findings.ended.append(key)
        truth = {**task, "text": task["result"] and task["result"]["text"]}.items()
        events = {each.event_id for each in announced}
        if stored[key] > 1 or len(events) > 1 or not all(each.task.items() <= truth for each in announced):
            findings.stored_twice.append(key)
        if not any(each.arrived for each in announced):
            (findings.webhooks_missed if task_id else findings.results_missed).append(key)
        if not _outcome_is_right(task, billed, task["id"] in evidence.meant_to_fail):
            findings.wrong_outcome.append(key)
    findings.out_of_order = [key for line in evidence.lines for key in _called_too_early(line, evidence)]
    return findings


def _calls_on_record(attempts: Sequence[Record]) -> int:
    return sum(attempt["possibly_billed"] or attempt["outcome"] == "succeeded" for attempt in attempts)


def _outcome_is_right(task: Record, calls: Sequence[Record], meant_to_fail: bool) -> bool:
    if meant_to_fail:
        return bool(task["error"]) and task["error"]["type"] == "worker_lost"
    answers = {f"Answer {call['serial']} to {key_of(task)}" for call in calls}
    return bool(task["result"]) and task["result"]["text"] in answers


def _called_too_early(line: Sequence[str], evidence: Evidence) -> list[str]:
    """Every call of a task must be over before the first of a later one. After a loss, one answer must be."""
    early, busy_until = [], 0.0
    for key in line:
        if not (calls := evidence.calls.get(key)):
            continue
        if calls[0]["at"] < busy_until:
            early.append(key)
        if key in evidence.had_a_lost_call:
            over = min((call["answered_at"] for call in calls if call.get("status") == 200), default=0)
        else:
            over = max(call.get("answered_at", call["at"]) for call in calls)
        busy_until = max(busy_until, over)
    return early
