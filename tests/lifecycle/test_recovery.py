"""Recovery with the real roles."""

import json
import signal

import psycopg

from cli.stack.throwaway import KINDS
from llmspool.kafka.provisioning import create_topics
from tests.harness import eventually, task_body, unique

SHORT_SESSION = {"session.timeout.ms": 6000}


def test_a_worker_frozen_after_its_claim_does_not_call_when_it_wakes(deploy, scripted):
    spool = deploy("api", "relay", lease_seconds=2, kafka=SHORT_SESSION)
    task = spool.api.submit(prompt=(prompt := unique()))
    with psycopg.connect(spool.database_url) as session:
        # The claim's commit waits for this lock, so the worker can be frozen just before it hears back.
        spool.sql(
            """
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
            CREATE CONSTRAINT TRIGGER stall AFTER UPDATE ON tasks INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION stall()
            """
        )
        session.execute("SELECT pg_advisory_xact_lock(1)")
        [frozen] = spool.start("worker")
        eventually(lambda: spool.count("pg_stat_activity", "datname = current_database() AND wait_event = 'advisory'"))
        frozen.send_signal(signal.SIGSTOP)
    spool.start("worker")
    assert spool.api.wait(task)["status"] == "succeeded"
    frozen.send_signal(signal.SIGCONT)
    frozen.wait_ready()
    spool.api.run()
    frozen.stop()
    assert len(scripted.calls(prompt)) == 1


def test_a_running_worker_reads_a_recreated_topic_from_its_start(deploy):
    spool = deploy(*KINDS, topic_partitions=1, lease_seconds=3600)  # So no sweep can make up for a skip.
    for task in spool.api.submit_many([task_body() for _ in range(100)]):
        spool.api.wait(task)
    [worker] = spool.running("worker")
    worker.send_signal(signal.SIGSTOP)
    spool.kafka_admin.delete_topics([spool.jobs_topic])[spool.jobs_topic].result()
    eventually(lambda: create_topics(spool.settings))
    spool.api.submit_many([task_body() for _ in range(150)])
    eventually(lambda: spool.count("outbox") == 0)
    worker.send_signal(signal.SIGCONT)
    eventually(lambda: spool.count("tasks", "status = 'succeeded' AND dispatch = 1") == 250)


def test_messages_lost_to_retention_are_published_again_and_a_standing_backlog_is_not(deploy):
    spool = deploy("api", "relay", topic_partitions=1, lease_seconds=0.6)
    tasks = spool.api.submit_many([task_body() for _ in range(10)])
    eventually(lambda: spool.lag(spool.jobs_topic) == 10)
    spool.sql("UPDATE tasks SET due_at = due_at - interval '30 days', created_at = created_at - interval '30 days'")
    [(since,)] = spool.sql("SELECT now()")
    eventually(lambda: spool.sql("SELECT FROM heartbeat WHERE beat_at > %s + interval '2 seconds'", since))
    assert len(spool.messages(spool.jobs_topic)) == 10

    spool.delete_messages(spool.jobs_topic)
    eventually(lambda: spool.count("tasks", "dispatch = 2") == 10)
    spool.start("worker", lease_seconds=15)
    assert {(task["status"], task["attempts"]) for task in map(spool.api.wait, tasks)} == {("succeeded", 1)}


def test_a_dead_workers_partitions_move_long_before_kafkas_default_session_ends(deploy):
    spool = deploy(*KINDS, "worker")
    spool.running("worker")[0].kill()
    spool.api.submit_many([task_body() for _ in range(50)])
    eventually(lambda: spool.count("tasks", "status = 'succeeded'") == 50, 40)


def test_jobs_on_their_last_chance_run_one_at_a_time_so_only_one_becomes_a_dead_letter(deploy, scripted):
    spool = deploy("api", "relay", topic_partitions=1, lease_seconds=2)
    key = unique()
    suspects = spool.api.submit_many([task_body({"gate": key}, prompt=f"{key} {n}") for n in range(3)])
    spool.sql("UPDATE tasks SET attempts = 4, losses = 4, dispatch = 2")
    messages = [
        json.dumps({"v": 1, "id": task["id"], "dispatch": 2, "queue": "default.default", "losses": 4})
        for task in suspects
    ]
    spool.produce(spool.jobs_topic, *messages)
    [worker] = spool.start("worker", kafka=SHORT_SESSION)
    assert spool.api.run()["status"] == "succeeded"
    assert len(eventually(lambda: scripted.calls(key))) == 1

    worker.kill()
    assert spool.api.wait(suspects[0])["error"]["type"] == "worker_lost"
    scripted.open_gate(key)
    spool.start("worker")
    assert [spool.api.wait(task)["status"] for task in suspects[1:]] == ["succeeded"] * 2
