"""The rules, on evidence as data: a healthy busy stack, and what each change to it means."""

import pytest

from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules.ranking import judge
from llmspool.diagnosis.schedule import Memory, compare

LATE = {"queues.0.due": 600, "queues.0.oldest_due_seconds": 40}
FULL = LATE | {"workers.0.busy_slots": 100}
UNREAD = LATE | {"kafka.workers.partitions.1.lag": 90, "kafka.workers.partitions.1.overdue": 80}
LAGGING = {"name": "g", "members": 1, "partitions": [{"topic": "t", "partition": 0, "lag": 50, "overdue": 40}]}
KAFKA_GONE = {"kafka": {"error": "No broker answered."}}


def findings(changes):
    # One slow call holds the committed offset of partition 0 far back, and 5,000 tasks are for later.
    partitions = [
        {"topic": "jobs", "partition": 0, "committed": 100, "lag": 900, "overdue": 800, "member": "a"},
        {"topic": "jobs", "partition": 1, "committed": 500, "member": "b"},
    ]
    worker = {"name": "w", "slots": 100, "busy_slots": 60, "settled_seconds": 500, "rebalances": [500]}
    model = {"name": "m", "calls": 900, "errors": {"timeout": 3}, "answers_per_second": 30, "arrivals_per_second": 20}
    evidence = {
        "relays": [{"name": "r"}],
        "outbox": {"due": 40, "oldest_due_seconds": 0.1},
        "kafka": {"brokers": [1], "workers": {"name": "workers", "members": 1, "partitions": partitions}},
        "workers": [worker | {"positions": {"jobs": {0: 990, 1: 500}}, "idle_seconds": {"jobs": {0: 0, 1: 400}}}],
        "queues": [{"queue": "default.m", "queued": 5030, "due": 30, "running": 60, "oldest_due_seconds": 1}],
        "models": [model | {key: {"seconds": 2, "output_tokens": 40} for key in ("latency", "usual_latency")}],
        "dead_letters": [{"model": "m", "error_type": "timeout", "count": 7}],
    }
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = evidence
        for name in parents:
            place = place[int(name) if name.isdigit() else name]
        place[last] = value
    return judge(Evidence.model_validate(evidence))


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({}, ""),
        (KAFKA_GONE, ""),  # Only the API has no way to it.
        ({"workers.0.busy_slots": 100, "models.0.state": "rate_limit"}, ""),  # Nothing is late.
        ({"models.0.latency": {"seconds": 20, "output_tokens": 400}}, ""),
        (UNREAD | {"workers.0.settled_seconds": 1}, "backlog"),
        ({"pipelines": [{"name": "submit", "group": "g", "waits_for": "no_source", "optional": True}]}, ""),
        ({"database_error": "refused"}, "postgres_down"),
        (LATE | {"relays.0.silent_seconds": 9, "outbox.oldest_due_seconds": 40}, "relay_down"),
        (LATE | {"outbox.oldest_due_seconds": 40}, "relay_behind"),
        (LATE | KAFKA_GONE | {"relays.0.kafka_silent_seconds": 30, "outbox.oldest_due_seconds": 40}, "kafka_down"),
        (KAFKA_GONE | {"relays": [], "workers": []}, "kafka_down relay_down no_workers"),
        (UNREAD | {"workers.0.silent_seconds": 9}, "no_workers"),
        ({"relays": [{"name": "r"}, {"name": "gone", "silent_seconds": 60}]}, "process_lost"),
        (LATE | {"outbox.refused": {"jobs": 600}}, "outbox_refused"),
        ({"workers.0.rebalances": [90, 70, 50, 30, 20, 6]}, "rebalance_storm"),
        (UNREAD, "partition_stuck"),
        (UNREAD | {"workers.0.positions": {"jobs": {0: 990}}}, "partition_stuck"),
        (UNREAD | FULL | {"workers.0.idle_seconds": {}}, "capacity"),
        ({"kafka.leaderless": ["jobs[2]"], "kafka.under_replicated": ["jobs[2]"]}, "partition_stuck under_replicated"),
        ({"kafka.broker_logs": ["WARN slow", "ERROR disk"]}, "broker_errors"),
        *(({"models.0.state": state}, state) for state in ("paused", "provider_auth", "provider_quota")),
        *((FULL | {"models.0.state": state}, state) for state in ("provider_outage", "spending_cap", "rate_limit")),
        (LATE | {"models.0.state": "capacity"}, "capacity"),
        (LATE | {"models.0.tenant_waits": {"team": "spending_cap"}}, "spending_cap"),
        (FULL | {"models.0.latency": {"seconds": 9, "output_tokens": 40}}, "model_slow"),
        (FULL | {"models.0.latency": {"seconds": 90}, "models.0.usual_latency": None}, "model_slow"),
        ({"models.0.errors": {"timeout": 400}, "queues.0.reasons": {"retry": 300}}, "retry"),
        ({"queues.0.reasons": {"unknown_model": 3}}, "unknown_model"),
        ({"receivers": [{"host": "h", "tenant": "t", "failing": 2, "failures": 4}]}, "receiver_down"),
        ({"webhooks": {"queue": "webhooks", "due": 900, "oldest_due_seconds": 60}}, "receiver_slow"),
        (FULL | {"new_dead_letters": [{"model": "m", "error_type": "timeout", "count": 2}]}, "capacity dead_letters"),
        ({"pipelines": [{"name": "p", "group": "g", "state": "paused"}]}, "paused"),
        ({"pipelines": [{"name": "p", "group": "g", "waits_for": "tenant_cap"}]}, "pipeline_stuck"),
        ({"pipelines": [{"name": "p", "group": "g"}], "kafka.other_groups": [LAGGING]}, "pipeline_behind"),
        ({"kafka.other_groups": [LAGGING]}, "group_behind"),
        ({"kafka.other_groups": [{"name": "g", "error": "No right."}]}, "group_unseen"),
        ({"models.0.state": "rate_limit", "models.0.batch_lines": 9000, "models.0.batch_seconds": 60}, "rate_limit"),
        ({"kafka.other_groups": [LAGGING | {"read_per_second": 0}]}, "group_stuck"),
    ],
)
def test_causes_and_their_order(changes, causes):
    assert [finding.cause for finding in findings(changes)] == causes.split()


@pytest.mark.parametrize(
    ("changes", "advice", "seconds"),
    [
        (FULL, "Yes", 60),
        (FULL | {"models.0.arrivals_per_second": 90}, "About 3 such workers", None),
        (FULL | {"models.0.limits": {"requests_per_minute": 1900}}, "close to its own limit", 60),
        (FULL | {"kafka.workers.partitions": [{"topic": "jobs", "partition": 0}]}, "only 1 partition", 60),
        (LATE | {"models.0.state": "rate_limit", "models.0.throttled": 9}, "only push more load", 60),
        (LATE | {"models.0.state": "provider_auth"}, "No", None),
    ],
)
def test_more_workers_and_the_time_to_drain(changes, advice, seconds):
    [finding] = findings(changes)
    assert advice in finding.more_workers
    assert finding.seconds_to_drain == seconds


def test_the_schedule_tells_of_a_start_a_reminder_and_an_end_and_not_of_a_flicker():
    memory, told = Memory(), []
    trouble = [Finding(cause="paused", summary="", evidence=[], next_step="", model="m")]
    for minute, present in enumerate("-xx-xxxx-----"):
        news = compare(memory, trouble if present == "x" else [], minute * 60, repeat_seconds=300)
        memory = news.memory
        if news.worth_telling:
            told.append((minute, news.new, news.resolved))
    assert told == [(1, ["paused m"], []), (6, [], []), (10, [], ["paused m"])]
