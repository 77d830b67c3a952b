import json

import pytest

from cli.stack.throwaway import KINDS
from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, Settings
from tests.harness import eventually, unique

MODEL = {"base_url": "http://127.0.0.1:1", "name": "x"}


def topics_of(**settings):
    models = {"a": MODEL, "b": MODEL | settings.pop("b", {})}
    return Topics(Settings(models=models, default_model="a", **settings))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"shared_topic": "s"}, "s s, s s, s s"),
        ({"shared_topic": "s", "webhooks_topic": "w", "webhooks_retry_topic": "w"}, "s s, s s, w w"),
        ({"shared_topic": "s", "b": {"topic": "b", "retry_topic": "br"}}, "s s, b br, s s"),
        (
            {"jobs_topic": "j", "jobs_retry_topic": "r", "webhooks_topic": "w"},
            "j r, j.default.b j.default.b.retry, w w.retry",
        ),
        ({"jobs_topic": "j", "b": {"topic": "j"}, "webhooks_topic": "j"}, "j j.retry, j j.retry, j j.retry"),
    ],
)
def test_each_queues_topics_can_be_named(settings, expected):
    topics = topics_of(**settings)
    queues = [queue for queue in topics.queues if not queue.name.startswith("batch.")]
    assert ", ".join(f"{queue.topic} {queue.retry_topic}" for queue in queues) == expected
    batch = (
        {"s"} if "shared_topic" in settings else {f"j.batch.{model}{end}" for model in "ab" for end in ("", ".retry")}
    )
    assert sorted(topics.consumed) == sorted(set(expected.replace(",", "").split()) | batch)


def test_a_lane_can_have_one_topic_for_all_models():
    topics = topics_of(lanes={"batch": {"topic": "slow", "retry_topic": "slow"}})
    assert {queue[1:] for queue in topics.queues if queue.name.startswith("batch.")} == {("slow", "slow")}


@pytest.mark.parametrize(
    "settings",
    [
        {"shared_topic": "s", "dead_letter_topic": "s"},
        {"dead_letter_topic": "llm.webhooks.retry"},
        {"b": {"retry_topic": "llm.jobs.dlq"}},
    ],
)
def test_a_dead_letter_topic_that_workers_read_is_refused(settings):
    with pytest.raises(SettingError, match="LLMSPOOL_DEAD_LETTER_TOPIC"):
        topics_of(**settings)


def test_one_topic_carries_two_models_their_retries_and_the_webhooks(deploy, scripted):
    models = {"other": {"base_url": scripted.base_url, "name": "other"}}
    spool = deploy(shared_topic=(topic := unique("granted")), models=models, concurrency=2, lease_seconds=6)
    [earlier] = spool.start("api", shared_topic=None)
    stranded = spool.client().submit()
    earlier.stop()
    spool.sql("DELETE FROM outbox")  # As if published to the topic of the earlier settings.
    spool.start(*KINDS)
    assert spool.topics.all == [topic, spool.topics.dead_letters, spool.topics.submit, spool.topics.results]
    key = unique()
    slow = spool.api.submit({"gate": key})
    for model in ("default", "other"):
        url = scripted.webhook_url(f"{key}-{model}", {"status": 500}, {})
        task = spool.api.run({"status": 500}, {}, model=model, webhook_url=url)
        assert (task["status"], task["attempts"]) == ("succeeded", 2)
    eventually(lambda: spool.count("deliveries", "failures = 1") == 2)
    spool.make_due()
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'") == 2)
    scripted.open_gate(key)
    assert spool.api.wait(slow)["attempts"] == 1
    assert spool.api.wait(stranded)["status"] == "succeeded"
    eventually(lambda: spool.lag(topic) == 0)
    queues = [json.loads(message.value())["queue"] for message in spool.messages(topic)]
    assert sorted(queues) == ["default.default"] * 4 + ["default.other"] * 2 + ["webhooks"] * 4


def test_a_delivery_left_on_a_topic_that_webhooks_no_longer_share_is_made(shared, api, scripted):
    task = api.submit({"gate": (key := unique())}, webhook_url=scripted.webhook_url(key))
    [earlier] = shared.start("api", webhooks_topic=shared.jobs_topic)
    api.expect(200, "POST", f"{earlier.url}/tasks/{task['id']}/cancel")
    earlier.stop()
    [delivery] = api.webhooks(task)
    [line] = eventually(lambda: [x for x in shared.logs("worker", "attempt") if x.get("delivery_id") == delivery["id"]])
    assert (line["topic"], line["outcome"]) == (shared.jobs_topic, "succeeded")
