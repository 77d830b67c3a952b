import psutil
import psycopg
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from tests.stack.waiting import wait_until_gone

pytestmark = pytest.mark.timeout(900)  # the first run on a machine downloads the programs


def test_postgres_needs_its_password_and_keeps_commits_through_a_crash(tmp_path):
    postgres = Postgres(tmp_path / "a folder")
    try:
        postgres.start()
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(postgres.url, password="wrong")
        with psycopg.connect(postgres.url) as connection:
            connection.execute("CREATE TABLE notes AS SELECT '你好' AS text")
        postgres.kill()
        postgres.start()
        with psycopg.connect(postgres.url) as connection:
            assert connection.execute("SELECT text, length(text) FROM notes").fetchall() == [("你好", 2)]
    finally:
        postgres.stop()


def test_postgres_starts_while_its_killed_predecessor_is_still_a_zombie(tmp_path):
    first, second = Postgres(tmp_path), Postgres(tmp_path)
    try:
        first.start()
        server = psutil.Process(first.pid)
        family = [server, *server.children()]
        server.kill()
        wait_until_gone(family)
        second.start()
        assert server.status() == psutil.STATUS_ZOMBIE
        assert second.process.running
    finally:
        second.stop()
        first.stop()


def test_three_kafka_nodes_replicate_and_take_writes_with_one_killed(tmp_path):
    kafka = Kafka(tmp_path / "a folder", nodes=3)
    try:
        kafka.start()
        config = {"bootstrap.servers": kafka.bootstrap_servers, "log_level": 0}
        admin = AdminClient(config)
        admin.create_topics([NewTopic("notes", 1)])["notes"].result()
        kafka.brokers[0].kill()
        errors = []
        producer = Producer(config | {"acks": "all"})
        producer.produce("notes", b"kept", on_delivery=lambda error, _message: errors.append(error))
        producer.flush(60)
        assert errors == [None]
        assert len(producer.list_topics("notes", timeout=30).topics["notes"].partitions[0].replicas) == 3
    finally:
        for broker in kafka.brokers:
            broker.kill()
