"""Compares what clients were told with what the model server and the receiver saw."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Record = Mapping[str, Any]


@dataclass
class Evidence:
    """Each mapping is by the task's key."""

    accepted: Mapping[str, str]
    tasks: Sequence[Record]
    calls: Mapping[str, Sequence[Record]]
    webhooks: Mapping[str, Sequence[Record]]
    attempts_of: Callable[[str], Sequence[Record]]
    meant_to_fail: set[str]


@dataclass
class Findings:
    """Each list holds keys."""

    ended: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    stored_twice: list[str] = field(default_factory=list)
    called_twice: list[str] = field(default_factory=list)
    called_twice_without_a_record: list[str] = field(default_factory=list)
    webhooks_missed: list[str] = field(default_factory=list)
    wrong_outcome: list[str] = field(default_factory=list)


def audit(evidence: Evidence) -> Findings:
    findings = Findings()
    tasks = {task["id"]: task for task in evidence.tasks}
    stored = Counter(task["external_id"] for task in evidence.tasks)

    for key, task_id in evidence.accepted.items():
        calls, hooks = evidence.calls.get(key, ()), evidence.webhooks.get(key, ())
        # A call that the model refused was not paid for, and is meant to be repeated.
        if len(billed := [call for call in calls if call.get("status", 200) == 200]) > 1:
            findings.called_twice.append(key)
            if _calls_on_record(evidence.attempts_of(task_id)) < len(billed):
                findings.called_twice_without_a_record.append(key)

        task = tasks.get(task_id)
        if task is None or task["finished_at"] is None:
            findings.lost.append(key)
            continue
        findings.ended.append(key)
        announced = [json.loads(hook["body"])["data"] for hook in hooks]
        events = {hook["headers"]["webhook-id"] for hook in hooks}
        if stored[key] > 1 or len(events) > 1 or any(each != task for each in announced):
            findings.stored_twice.append(key)
        if not any(hook.get("status") == 200 for hook in hooks):
            findings.webhooks_missed.append(key)
        if not _outcome_is_right(task, billed, task_id in evidence.meant_to_fail):
            findings.wrong_outcome.append(key)
    return findings


def _calls_on_record(attempts: Sequence[Record]) -> int:
    return sum(attempt["possibly_billed"] or attempt["outcome"] == "succeeded" for attempt in attempts)


def _outcome_is_right(task: Record, calls: Sequence[Record], meant_to_fail: bool) -> bool:
    if meant_to_fail:
        return bool(task["error"]) and task["error"]["type"] == "worker_lost"
    answers = {f"Answer {call['serial']} to {task['external_id']}" for call in calls}
    return bool(task["result"]) and task["result"]["text"] in answers
