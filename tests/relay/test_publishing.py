from cli.stack.kafka import Kafka
from cli.stack.throwaway import KINDS
from relay.sweeps.outbox_upkeep import ROWS_BETWEEN
from tests.conftest import started
from tests.harness import eventually, task_body


def test_tasks_are_accepted_while_kafka_is_down_and_run_when_it_is_back(deploy, tmp_path):
    with started(Kafka(tmp_path)) as kafka:
        spool = deploy(*KINDS, cluster=kafka, database_timeout_seconds=4)
        spool.api.run()
        kafka.brokers[0].kill()
        tasks = [spool.api.submit() for _ in range(20)]
        for url in (role.url for role in spool.roles if role.kind != "api"):
            eventually(lambda url=url: spool.api.get(f"{url}/readyz").json()["unavailable"] == ["kafka"])
            assert spool.api.get(f"{url}/healthz").status_code == 200
        assert spool.count("outbox") == 20
        assert spool.api.get("/readyz").status_code == 200
        kafka.start()
        assert {(task["status"], task["attempts"]) for task in map(spool.api.wait, tasks)} == {("succeeded", 1)}
        spool.running("worker")[0].wait_ready()


def test_several_relays_publish_each_row_once(deploy):
    spool = deploy("api", "relay", "relay")
    for _ in range(30):
        spool.api.submit_many([task_body() for _ in range(100)])
    eventually(lambda: spool.count("outbox") == 0)
    keys = [message.key() for message in spool.messages(spool.jobs_topic)]
    assert len(keys) == len(set(keys)) == 3000


def test_a_relay_vacuums_the_outbox_after_many_rows(deploy):
    spool = deploy("relay")
    fill = "INSERT INTO outbox (topic, key, payload) SELECT %s, 'k', 'v' FROM generate_series(1, %s)"
    spool.sql("ALTER TABLE outbox SET (autovacuum_enabled = false)")  # While it runs, the relay's is skipped.
    spool.sql(fill, spool.topics.dead_letters, ROWS_BETWEEN)
    eventually(lambda: spool.count("pg_stat_user_tables", "relname = 'outbox' AND vacuum_count = 1"))
    assert spool.count("outbox") == 0


def test_rows_that_kafka_refuses_are_kept_and_block_no_other(deploy):
    spool = deploy(*KINDS)
    missing = f"{spool.name}.missing"
    spool.sql("INSERT INTO outbox (topic, key, payload) SELECT %s, 'k', 'v' FROM generate_series(1, 2500)", missing)
    spool.sql("INSERT INTO outbox (topic, key, payload) VALUES (%s, 'k', %s)", spool.topics.dead_letters, b"x" * 2**21)
    assert spool.api.run()["status"] == "succeeded"
    eventually(lambda: spool.count("outbox", "refusals > 0") == 2501)
    assert missing not in spool.kafka_admin.list_topics().topics

    assert spool.command("migrate", dead_letter_topic=missing).returncode == 0
    eventually(lambda: spool.count("outbox") == 1)
    assert len(spool.messages(missing)) == 2500
