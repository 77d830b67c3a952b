import json
import socket
from datetime import datetime, timedelta

import pytest
from standardwebhooks import Webhook

from cli.stack.throwaway import KINDS
from tests.harness import eventually, task_body, unique


def verified(spool, call):
    return Webhook(spool.webhook_secret).verify(call["body"], call["headers"])


def delivery_once(api, task, status):
    return eventually(lambda: [each for each in api.webhooks(task) if each["status"] == status])[0]


@pytest.mark.parametrize(("step", "status"), [({"content": "你好 😀"}, "succeeded"), ({"status": 400}, "failed")])
def test_the_end_of_a_task_is_delivered_signed(shared, api, scripted, step, status):
    task = api.run(step, webhook_url=scripted.webhook_url(key := unique()))
    [call] = eventually(lambda: scripted.webhooks(key))
    assert verified(shared, call) == {"type": f"task.{status}", "timestamp": task["finished_at"], "data": task}
    delivery = delivery_once(api, task, "succeeded")
    assert (delivery["id"], delivery["attempts"][0]["http_status"]) == (call["headers"]["webhook-id"], 200)


def test_a_cancelled_task_is_announced_too(shared, api, scripted):
    task = api.submit({"gate": unique()}, webhook_url=scripted.webhook_url(key := unique()))
    api.expect(200, "POST", f"/tasks/{task['id']}/cancel")
    assert verified(shared, eventually(lambda: scripted.webhooks(key))[0])["type"] == "task.cancelled"


def test_a_large_result_is_left_out_and_linked(shared, api, scripted):
    task = api.run({"size": 300_000}, webhook_url=scripted.webhook_url(key := unique()))
    event = verified(shared, eventually(lambda: scripted.webhooks(key))[0])
    assert event["data"] == task | {"result": None}
    assert api.get(event["link"]).json() == task


def test_a_failing_receiver_is_tried_for_about_three_days_and_can_be_redelivered_to(deploy, scripted):
    spool = deploy(*KINDS)
    url = scripted.webhook_url(key := unique(), *[{"status": 500}] * 11, {})
    task = spool.api.run(webhook_url=url, prompt=(prompt := unique()))
    waited = timedelta()
    for tries in range(1, 11):
        [delivery] = eventually(
            lambda tries=tries: [
                each for each in spool.api.webhooks(task) if each["next_attempt_at"] and len(each["attempts"]) >= tries
            ]
        )
        failed_at = datetime.fromisoformat(delivery["attempts"][-1]["finished_at"])
        waited += datetime.fromisoformat(delivery["next_attempt_at"]) - failed_at
        spool.make_due()
    delivery = delivery_once(spool.api, task, "failed")
    assert timedelta(days=2.3) < waited < timedelta(days=4)
    assert len(delivery["attempts"]) == 11

    spool.api.expect(202, "POST", f"/tasks/{task['id']}/webhooks/{delivery['id']}/redeliver")
    delivery_once(spool.api, task, "succeeded")
    calls = scripted.webhooks(key)
    assert {(call["headers"]["webhook-id"], call["body"]) for call in calls} == {(delivery["id"], calls[0]["body"])}
    assert verified(spool, calls[-1])["data"] == spool.api.read(task)
    assert len(scripted.calls(prompt)) == 1


def test_a_redirect_is_a_failure_and_is_not_followed(api, scripted):
    moved = {"status": 307, "headers": {"location": scripted.webhook_url(target := unique())}}
    task = api.run(webhook_url=scripted.webhook_url(unique(), moved))
    [attempt] = eventually(lambda: [each for each in api.webhooks(task)[0]["attempts"][:1] if each["error"]])
    assert attempt["error"]["message"] == "HTTP 307; redirects are not followed"
    assert scripted.webhooks(target) == []


def test_410_ends_the_retries(api, scripted):
    task = api.run(webhook_url=scripted.webhook_url(unique(), {"status": 410}))
    assert len(delivery_once(api, task, "failed")["attempts"]) == 1


def test_1000_hanging_deliveries_delay_no_healthy_receiver(deploy, scripted):
    spool = deploy(*KINDS, webhook_timeout_seconds=600, topic_partitions=1)
    stuck, healthy = unique(), unique()
    hanging_url = scripted.webhook_url(stuck, {"gate": stuck}, receiver=1)
    spool.api.submit_many([task_body(webhook_url=hanging_url) for _ in range(1000)])
    eventually(lambda: spool.count("deliveries") == 1000 and spool.count("deliveries", "held") >= 400)

    spool.api.submit_many([task_body(webhook_url=scripted.webhook_url(healthy)) for _ in range(300)])
    eventually(lambda: len(scripted.webhooks(healthy)) == 300)
    assert len(scripted.webhooks(stuck)) == spool.settings.webhook_host_concurrency

    scripted.open_gate(stuck)
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'") == 1300)
    assert len({json.loads(call["body"])["data"]["id"] for call in scripted.webhooks(stuck)}) == 1000
    assert len(scripted.webhooks(stuck)) == 1000


def test_loopback_is_refused_at_submit_and_again_on_the_address_connected_to(deploy, scripted):
    spool = deploy("relay", "worker", webhook_allow=None)
    strict, lenient = spool.start("api") + spool.start("api", webhook_allow="localhost")
    url = scripted.webhook_url(key := unique())
    by_name = url.replace("127.0.0.1", "localhost")
    assert socket.gethostbyname("localhost") == "127.0.0.1"
    for refused in (url, by_name):
        problem = spool.api.expect(422, "POST", f"{strict.url}/tasks", json=task_body(webhook_url=refused))
        assert "LLMSPOOL_WEBHOOK_ALLOW" in problem["detail"]

    # The lenient API stands in for a public name that comes to resolve to loopback.
    task = spool.api.wait(spool.api.expect(202, "POST", f"{lenient.url}/tasks", json=task_body(webhook_url=by_name)))
    [attempt] = delivery_once(spool.api, task, "failed")["attempts"]
    assert attempt["error"]["type"] == "address_refused"
    assert scripted.webhooks(key) == []

    spool.running("worker")[0].stop()
    spool.start("worker", webhook_allow="localhost")
    spool.api.expect(202, "POST", f"/tasks/{task['id']}/webhooks/{spool.api.webhooks(task)[0]['id']}/redeliver")
    eventually(lambda: scripted.webhooks(key))
