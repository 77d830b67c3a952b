"""Where a pipeline starts, and that it then takes each record once."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime
from unittest.mock import AsyncMock

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from llmspool.content.store import NoSuchObject, ObjectStore
from llmspool.db.migrate import migrate_database
from llmspool.jobs.outcomes import Origin
from llmspool.pipelines import control, intake, marks
from llmspool.pipelines.records import Blocked, Record
from llmspool.pipelines.shaper import new_shaper
from llmspool.refusals import Unavailable
from llmspool.spool import Spool
from tests.harness import eventually, unique
from tests.verbs import prepare

YESTERDAY = time.time() - 86_400


def test_no_record_is_skipped_or_taken_twice_across_starts_replays_and_recreation(make_piped):
    source, absent = unique("source"), unique("absent")
    starts = {"latest": {}, "earliest": {"start": "earliest"}, "inherited": {}, "late": {"source": absent}}
    starts["timed"] = {"start": datetime.fromtimestamp(YESTERDAY + 0.5, UTC).isoformat()}
    common = {"source": source, "prompt": "{{ text }}", "format": "text", "external_id": "text"}
    piped = make_piped(pipelines={name: common | each for name, each in starts.items()}, topic_partitions=1)
    admin = piped.kafka_admin

    def send(topic, *texts, **options):
        piped.producer.list_topics(topic, 10)
        piped.send(topic, *texts, **{"partition": 0} | options)

    def taken(name):
        rows = piped.sql(
            "SELECT external_id FROM tasks JOIN task_requests ON task_id = id WHERE metadata = %s ORDER BY id",
            f'{{"pipeline":"{name}"}}'.encode(),
        )
        return " ".join(text for (text,) in rows)

    def until_taken(**expected):
        for name, texts in expected.items():
            eventually(lambda name=name, texts=texts: len(taken(name)) >= len(texts))
            assert taken(name) == texts

    def move_group(name, offset):
        servers = piped.settings.kafka_bootstrap_servers
        with contextlib.closing(
            Consumer({"bootstrap.servers": servers, "group.id": piped.topics.pipelines[name].group})
        ) as tool:

            def moved():
                with contextlib.suppress(KafkaException):  # Until the group is empty.
                    return tool.commit(offsets=[TopicPartition(source, 0, offset)], asynchronous=False)

            eventually(moved)

    def create(topic):
        def created():
            with contextlib.suppress(KafkaException):
                return admin.create_topics([NewTopic(topic, 1, 1)])[topic].result() is None

        eventually(created)
        piped.progress(topic)

    admin.delete_topics([absent])[absent].result()
    for age, text in enumerate("abc"):
        send(source, text, timestamp=int((YESTERDAY + age) * 1000))
    move_group("inherited", 2)
    # With no tenant yet, the first worker stores where to start and takes nothing.
    [worker] = piped.start("worker")
    eventually(lambda: piped.count("pipelines", "started_on <> '{}'") == 6)
    worker.stop()
    assert piped.count("tasks") == 0
    piped.sql("INSERT INTO tenants (name, webhook_secret) VALUES ('default', '')")
    create(absent)
    send(absent, "first")
    send(source, "d")
    [worker] = piped.start("worker")
    until_taken(latest="d", earliest="a b c d", timed="b c d", inherited="c d", late="first")

    worker.stop()
    piped.sql("UPDATE tasks SET external_id = upper(external_id)")
    send(source, "e", "f")
    move_group("earliest", 0)
    move_group("timed", 5)
    admin.create_partitions([NewPartitions(source, 2)])[source].result()
    eventually(lambda: len(piped.progress(source)) == 2)
    piped.start("worker")
    until_taken(latest="D e f", earliest="A B C D e f", timed="B C D f")
    send(source, "g", partition=1)
    until_taken(latest="D e f g")

    # More than the old topic held, so that the old position would be a valid one.
    admin.delete_topics([absent])[absent].result()
    create(absent)
    piped.produce(absent, "x", "y", "z")
    until_taken(late="FIRST x y z")


@pytest.fixture
async def spool(deploy):
    pipeline = {"source": "s", "format": "text", "prompt": "{{ text }}", "external_id": "text", "ordering_key": "'k'"}
    deployment = deploy(migrate=False, pipelines={"p": pipeline})
    deployment.create_database()
    migrate_database(deployment.settings)
    spool = Spool(deployment.settings)
    spool.sql = deployment.sql
    async with contextlib.aclosing(spool.db):
        await prepare(spool)
        yield spool


async def test_the_marks_fence_a_zombie_and_commit_with_the_tasks(spool, monkeypatch):
    pipeline = spool.topics.pipelines["p"]
    await marks.start(spool.db, pipeline, "topic", {0: 0})
    await marks.start(spool.db, pipeline, "topic", {0: 50})  # A slower worker's idea of `latest`.

    async def take(start, end):
        records = [Record(Origin("s", 0, n), b"\xff" if n == 5 else b"%d" % n) for n in range(start, end)]
        shaped = new_shaper(spool, pipeline, None).shape_some(records, await intake.read_terms(spool.db, pipeline))
        return await intake.take(spool, pipeline, "topic", shaped)

    def accepted():
        return [int(n) for (n,) in spool.sql("SELECT external_id FROM tasks WHERE model IS NOT NULL ORDER BY position")]

    for start in range(0, 40, 10):
        await asyncio.gather(take(start, start + 4), take(start, start + 10), take(0, start + 7))
    assert accepted() == [n for n in range(40) if n != 5]
    assert spool.sql("SELECT next_offset, tasks, unreadable FROM pipeline_marks") == [(40, 39, 1)]

    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(intake, "move_marks", None)
        await take(40, 45)
    await control.set_paused(spool.db, pipeline, True)
    with pytest.raises(Blocked, match="paused"):
        await take(40, 45)
    assert accepted()[-1] == 39
    await control.set_paused(spool.db, pipeline, False)

    spool.sql("UPDATE tenants SET max_unfinished = 41")
    assert await take(40, 45) == 2
    assert spool.sql("SELECT next_offset FROM pipeline_marks") == [(42,)]

    spool.sql("TRUNCATE tasks, task_requests")  # As retention leaves them.
    assert await take(0, 42) == 42 and accepted() == []


async def test_an_object_stores_outage_makes_no_dead_letter(spool, monkeypatch):
    pipeline = spool.topics.pipelines["submit"]
    await marks.start(spool.db, pipeline, "topic", {0: 0})
    spool.sql("UPDATE tenants SET buckets = '{inbox}'")
    records = [
        Record(Origin("s", 0, 0), b'{"prompt_url": "s3://inbox/a.txt"}'),
        Record(Origin("s", 0, 1), b'{"prompt": "Hi"}'),
    ]
    shaped = new_shaper(spool, pipeline, None).shape_some(records, await intake.read_terms(spool.db, pipeline))

    monkeypatch.setattr(ObjectStore, "size", AsyncMock(side_effect=Unavailable))
    with pytest.raises(Unavailable):
        await intake.take(spool, pipeline, "topic", shaped)
    assert spool.sql("SELECT FROM tasks") == []
    monkeypatch.setattr(ObjectStore, "size", AsyncMock(side_effect=NoSuchObject))
    assert await intake.take(spool, pipeline, "topic", shaped) == 2
    assert spool.sql("SELECT status FROM tasks ORDER BY status") == [("failed",), ("queued",)]
