import json
import signal

from cli.stack.throwaway import KINDS
from tests.harness import eventually, task_body, unique


def test_one_partition_feeds_many_calls_at_once_up_to_the_concurrency(deploy, scripted):
    spool = deploy(*KINDS, concurrency=300, topic_partitions=1)
    key = unique()
    spool.api.submit_many([task_body({"gate": key}, prompt=f"{key} {n}") for n in range(400)])
    eventually(lambda: len(scripted.calls(key)) >= 300 and spool.count("outbox") == 0)
    assert spool.count("tasks", "status = 'running'") == 300
    scripted.open_gate(key)
    eventually(lambda: spool.count("tasks", "status = 'succeeded'") == 400)
    assert len(scripted.calls(key)) == 400


def test_an_offset_is_committed_only_once_every_result_below_it_is_stored(deploy, scripted):
    spool = deploy(*KINDS, topic_partitions=1)
    spool.api.run()
    slow = spool.api.submit({"gate": (gate := unique())})
    assert spool.api.run()["status"] == "succeeded"  # A slow task delays no other.
    # A commit made after both of those, on another topic.
    spool.api.run({"status": 500}, {})
    eventually(lambda: spool.lag(f"{spool.jobs_topic}.retry") == 0)
    assert spool.progress(spool.jobs_topic)[spool.jobs_topic, 0] == (1, 4)
    scripted.open_gate(gate)
    spool.api.wait(slow)
    eventually(lambda: spool.lag(spool.jobs_topic) == 0)


def test_a_duplicate_message_causes_no_second_call(deploy, scripted):
    spool = deploy(*KINDS, topic_partitions=1)
    task = spool.api.submit({"gate": (prompt := unique())}, prompt=prompt)
    eventually(lambda: scripted.calls(prompt))
    [message] = spool.messages(spool.jobs_topic)
    spool.produce(spool.jobs_topic, message.value(), message.value())
    spool.api.run()
    scripted.open_gate(prompt)
    spool.api.wait(task)
    spool.produce(spool.jobs_topic, message.value())
    eventually(lambda: spool.lag(spool.jobs_topic) == 0)
    assert len(scripted.calls(prompt)) == 1


def test_a_backlog_beyond_the_buffer_is_paused_and_then_drained(deploy, scripted):
    spool = deploy("api", "relay", concurrency=200)
    key = unique()
    spool.api.submit_many([{"prompt": f"{key} {n}", "params": {"script": [{"gate": key}]}} for n in range(14_000)])
    spool.start("worker")
    eventually(lambda: spool.count("tasks", "status = 'running'") == 200)
    scripted.open_gate(key)
    eventually(lambda: spool.count("tasks", "status IN ('queued', 'running')") == 0, 100)
    assert spool.count("tasks", "status = 'succeeded' AND dispatch = 1") == 14_000


def test_two_workers_share_each_topic(deploy):
    spool = deploy(*KINDS, topic_partitions=12)
    spool.start("worker")

    def shares():
        group = spool.kafka_admin.describe_consumer_groups([spool.topics.worker_group])[spool.topics.worker_group]
        assignments = [member.assignment.topic_partitions for member in group.result().members]
        return (
            sum(map(len, assignments)) == 12 * len(spool.topics.consumed)
            and min(map(len, assignments)) > 0
            and assignments
        )

    for assigned in eventually(shares):
        for topic in spool.topics.consumed:
            assert sum(each.topic == topic for each in assigned) == 6


def test_a_message_of_a_newer_version_waits_unchanged_and_holds_no_offset(deploy):
    spool = deploy("api", topic_partitions=1)
    task = spool.api.submit()
    newer = json.dumps({"v": 2, "id": task["id"], "dispatch": 1, "size": "changed"}).encode()
    spool.sql("DELETE FROM outbox")
    spool.produce(spool.jobs_topic, newer, newer.replace(b'"dispatch": 1', b'"dispatch": 9'))
    spool.start("worker")
    eventually(lambda: spool.lag(spool.jobs_topic) == 0)
    assert spool.sql("SELECT topic, payload FROM outbox WHERE due_at > now()") == [(spool.jobs_topic, newer)]
    assert (spool.api.read(task)["waiting"]["reason"], spool.count("tasks")) == ("upgrade", 1)


def test_a_task_for_a_model_this_worker_does_not_know_waits_and_says_so(deploy, scripted):
    spool = deploy("api")
    spool.start("relay", lease_seconds=3)
    models = {"other": {"base_url": scripted.base_url, "name": "other"}}
    [stranger] = spool.start("worker", model_base_url=None, models=models)
    task = spool.api.submit()
    assert spool.api.until_waiting(task, "unknown_model")
    stranger.stop()
    assert (spool.api.attempts(task), spool.count("outbox")) == ([], 0)
    spool.sql("UPDATE tasks SET due_at = now()")
    spool.start("worker")
    assert (spool.api.wait(task)["status"], spool.api.read(task)["attempts"]) == ("succeeded", 1)


def test_sigterm_lets_calls_end_within_the_drain(deploy, scripted):
    spool = deploy(*KINDS)
    [worker] = spool.running("worker")
    task = spool.api.submit({"gate": (prompt := unique())}, prompt=prompt)
    eventually(lambda: scripted.calls(prompt))
    worker.send_signal(signal.SIGTERM)
    eventually(lambda: spool.logs("worker", "stopping"))
    late = spool.api.submit()
    scripted.open_gate(prompt)
    assert worker.wait(30) == 0
    assert spool.api.outcomes(task) == ["succeeded"]
    assert spool.api.read(late)["attempts"] == 0


def test_sigterm_hands_back_the_rest_without_spending_an_attempt(deploy, scripted):
    spool = deploy(*KINDS, drain_seconds=0.2)
    [worker] = spool.running("worker")
    task = spool.api.submit({"gate": unique()}, {"status": 500}, {}, prompt=(prompt := unique()), max_attempts=2)
    eventually(lambda: scripted.calls(prompt))
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(30) == 0
    assert spool.api.read(task)["status"] == "queued"
    spool.start("worker")
    assert spool.api.wait(task)["attempts"] == 3
    assert [(each["outcome"], each["possibly_billed"]) for each in spool.api.attempts(task)] == [
        ("handed_back", True),
        ("failed", False),
        ("succeeded", False),
    ]


def test_a_killed_workers_call_is_recorded_as_lost_and_made_again(deploy, scripted):
    spool = deploy(*KINDS, lease_seconds=3, kafka={"session.timeout.ms": 6000})
    task = spool.api.submit({"gate": unique()}, {}, prompt=(prompt := unique()), max_attempts=1)
    eventually(lambda: scripted.calls(prompt))
    spool.running("worker")[0].kill()
    spool.start("worker")
    assert spool.api.wait(task)["status"] == "succeeded"
    lost, _ = spool.api.attempts(task)
    assert (lost["outcome"], lost["possibly_billed"]) == ("lost", True)
