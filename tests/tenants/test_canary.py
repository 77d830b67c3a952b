"""Prompts, answers, keys and what providers say reach no log, metric, trace or Kafka message."""

import json

import pytest

from cli.stack.throwaway import KINDS
from tests.conftest import started
from tests.harness import eventually, task_body, unique
from tests.monitoring.collector import Collector, Scrape


@pytest.fixture
def collector():
    with started(Collector()) as collector:
        yield collector


def test_a_canary_appears_in_no_log_metric_trace_or_message(deploy, scripted, postgres, collector):
    canary = unique("canary")
    spool = deploy(api_key=f"{canary}-api", admin_key=f"{canary}-admin", model_api_key=f"{canary}-provider")
    collector.watch(spool)
    spool.start(*KINDS)
    api, hook = spool.api, scripted.webhook_url(canary, {"status": 410, "raw": canary})
    everywhere = {"prompt": canary, "metadata": {canary: canary}, "external_id": canary, "webhook_url": hook}
    for number, step in enumerate(
        [
            {"content": canary},
            {"status": 400, "json": {"error": {"message": canary, "code": canary}}},
            {"status": 500, "raw": canary, "headers": {"retry-after": canary}},
            {"raw": f'{{"choices": [{canary}'},
            {"raw": canary, "headers": {f"broken {canary}": canary}},
        ]
    ):
        fields = everywhere | {"prompt": f"{canary} {number}", "idempotency_key": f"{canary} {number}"}
        task = api.run(step, max_attempts=1, **fields)
        assert canary in json.dumps(task)

    api.expect(400, "POST", "/tasks", content=f'{{"prompt": "{canary}')
    api.expect(422, "POST", "/tasks", json={"prompt": canary, "max_tokens": canary})
    api.expect(422, "GET", f"/tasks?limit={canary}")
    api.expect(404, "GET", f"/{canary}", headers=dict.fromkeys(("traceparent", "tracestate", "baggage"), f"a={canary}"))
    api.get(f"/tasks/{canary}", headers={"user-agent": canary, "host": canary})
    spool.client(f"{canary}-wrong").expect(401, "GET", "/tasks")
    spool.produce(spool.jobs_topic, b"junk")
    eventually(lambda: spool.count("deliveries", "status = 'failed'") == 5 and spool.count("tasks") == 6)
    # Failures nobody foresaw, in both roles, whose exceptions quote the data.
    spool.sql(
        """
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused: %', NEW; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON task_results FOR EACH ROW EXECUTE FUNCTION refuse();
        ALTER TABLE tasks ADD CHECK (external_id NOT LIKE '%refused')
        """
    )
    assert canary not in str(api.expect(500, "POST", "/tasks", json=task_body(external_id=f"{canary} refused")))
    api.submit(prompt=canary)
    eventually(lambda: spool.logs("worker", "a call was dropped") and spool.logs("api", "a request failed"))
    eventually(lambda: spool.count("outbox") == 0)

    health = [api.get(f"{role.url}{path}").text for role in spool.roles for path in ("/healthz", "/readyz")]
    metrics = eventually(lambda: (now := Scrape.of(*spool.roles))("dead_letters_open") and now)
    assert metrics("tasks_ended_total") == metrics("webhook_attempts_total") == 5
    for role in spool.roles:
        role.stop()
    messages = [each for topic in spool.topics.all for each in spool.messages(topic)]
    assert len(messages) >= 16
    assert {span.name.split()[0] for span in collector.spans} == {"POST", "GET", "create", "send", "process", "chat"}
    assert task["id"] not in metrics.text
    seen = str([health, metrics.text, collector.raw, [(each.key(), each.value(), each.headers()) for each in messages]])
    seen = seen.replace(f'"external_id":"{canary}"', "")  # A dead letter gives it, for its owner to match.
    seen += "".join(role.log_path.read_text() for role in spool.roles)
    for secret in (canary, canary.encode().hex(), spool.webhook_secret, postgres.url.split(":")[2].partition("@")[0]):
        assert secret not in seen
