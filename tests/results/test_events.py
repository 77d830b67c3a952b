import json
from pathlib import Path

import jsonschema_rs
import pytest
from confluent_kafka.admin import NewTopic

from llmspool.outbox.store import MAX_TAKEN_BYTES, Outgoing, enqueue, take_due
from tests.harness import eventually, task_body, unique

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


def conforming(name, message):
    value = json.loads(message.value())
    jsonschema_rs.validate(json.loads((SCHEMAS / f"{name}.json").read_text()), value, validate_formats=True)
    return value


def create_topic(spool, name, **config):
    spool.kafka_admin.create_topics([NewTopic(name, 1, 1, config=config)])[name].result()


def published(spool, topic, task, schema="result"):
    """Every message about the task, once the outbox has no more."""
    spool.admin.wait(task)
    eventually(lambda: spool.make_due() or not spool.count("outbox", f"topic = '{topic}'"))
    messages = [message for message in spool.messages(topic) if task["id"].encode() in message.value()]
    return [(message, conforming(schema, message)) for message in messages]


def test_each_end_of_a_run_is_an_event_with_an_id_of_its_own(shared, api):
    topic = shared.topics.results
    task = api.run({"status": 400}, {}, callback_topic=topic, external_id="order-7", metadata={"a": 1})
    api.expect(200, "POST", f"/tasks/{task['id']}/requeue")
    (message, failed), (_, succeeded) = published(shared, topic, task)
    assert (failed["type"], failed["data"]) == ("task.failed", task)
    assert (succeeded["type"], succeeded["data"]) == ("task.succeeded", api.read(task))
    assert failed["id"] != succeeded["id"]
    assert (message.key(), dict(message.headers())["ce_id"].decode()) == (b"order-7", failed["id"])

    [(_, dead_letter)] = published(shared, shared.topics.dead_letters, task, "dead-letter")
    assert dead_letter["external_id"] == "order-7"
    assert sorted(job["dispatch"] for _, job in published(shared, shared.jobs_topic, task, "job")) == [1, 2]

    cancelled = api.submit(callback_topic=topic, not_before="2100-01-01T00:00:00Z")
    api.expect(200, "POST", f"/tasks/{cancelled['id']}/cancel")
    assert [event["type"] for _, event in published(shared, topic, cancelled)] == ["task.cancelled"]


def test_a_callback_topic_must_be_allowed_and_never_one_of_our_own(shared, api, admin):
    tenant = shared.new_tenant(callback_topics=["answers"])
    for client, topic in ((api, "answers"), (api, shared.jobs_topic), (tenant, shared.topics.results)):
        assert topic in client.expect(403, "POST", "/tasks", json=task_body(callback_topic=topic))["detail"]
    admin.expect(422, "PATCH", f"/admin/tenants/{tenant.tenant}", json={"callback_topics": [shared.topics.submit]})


def test_an_event_waits_for_its_topic_and_goes_with_its_task(shared):
    topic = unique("late")
    tenant = shared.new_tenant(callback_topics=[topic])
    kept, erased = (tenant.run(callback_topic=topic) for _ in range(2))
    eventually(lambda: shared.count("outbox", f"topic = '{topic}' AND refusals > 0") == 2)
    tenant.expect(204, "DELETE", f"/tasks/{erased['id']}")
    create_topic(shared, topic)
    assert len(published(shared, topic, kept)) == len(shared.messages(topic)) == 1


@pytest.mark.parametrize(("size", "limit"), [(990_000, 1_048_588), (300_000, 70_000)])
def test_an_event_too_large_for_the_topic_links_to_the_task_or_is_split(shared, size, limit):
    create_topic(shared, topic := unique("small"), **{"max.message.bytes": limit})
    tenant = shared.new_tenant(callback_topics=[topic])
    noise = "".join(unique('"\\漢😀') for _ in range(10_000))  # Compression must not make it fit.
    step = {"content": noise, "size": size - len(json.dumps(noise, ensure_ascii=False).encode())}
    linked, split = (tenant.submit(step, callback_topic=topic, callback_split=each) for each in (False, True))

    [(_, event)] = published(shared, topic, linked)
    assert event["data"]["result"] is None
    assert tenant.get(event["link"]).json()["result"]["text"].startswith(noise)

    parts = sorted((part for _, part in published(shared, topic, split)), key=lambda part: part["seq"])
    assert [(part["seq"], part["totalSeq"]) for part in parts] == [(n + 1, len(parts)) for n in range(len(parts))]
    assert json.loads("".join(part["chunk"] for part in parts))["data"] == tenant.read(split)


async def test_the_relay_takes_a_bounded_number_of_bytes_at_a_time(spool):
    async with spool.db.transaction() as tx:
        await enqueue(tx, [Outgoing("topic", str(n), bytes(MAX_TAKEN_BYTES // 4)) for n in range(6)])
        batches = [await take_due(tx, 100) for _ in range(2)]
    assert [[row.key for row in rows] for rows in batches] == [list("0123"), list("45")]
