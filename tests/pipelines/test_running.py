"""One deployment with many pipelines, each test using its own."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from confluent_kafka import TopicPartition
from typer.testing import CliRunner

from cli.main import app
from cli.stack.throwaway import KINDS
from tests.harness import eventually, unique
from tests.monitoring.collector import Scrape
from tests.pipelines.conftest import EXAMPLES, example_pipelines, script
from tests.pipelines.registry import Registry, avro_order

TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"
LETTERS = "/admin/dead-letters"


def plain(name, **more):
    return {name: {"source": f"in.{name}", "output": f"out.{name}", "prompt": "{{ body }}"} | more}


@pytest.fixture(scope="module")
def registry():
    with contextlib.closing(Registry()) as registry:
        yield registry


@pytest.fixture(scope="module")
def piped(make_piped, registry, tmp_path_factory):
    pipelines = example_pipelines("ticket-triage", triage={"team": "billing", "priority": "high"})
    pipelines |= example_pipelines("log-summaries")
    pipelines |= example_pipelines("image-moderation", moderation={"reason": "Noise.", "verdict": "review"})
    pipelines |= plain("ordered", ordering_key="key")
    pipelines |= plain("expiring")
    pipelines |= plain("private", redact=["email"], redact_fields=["name"], thread_id="mail", carry="@")
    pipelines |= plain("capped", tenant="small", **script({"gate": "small"}))
    pipelines |= plain("avro", format="avro", prompt="{{ note }}")
    pipelines |= plain("first", split=True, carry="body", **script({"size": 80_000}))
    pipelines |= plain("second", source="out.first", prompt="second {{ input }} {{ answers.first | length }}")
    piped = make_piped(
        *KINDS,
        pipelines=pipelines,
        schema_registry={"url": registry.url},
        message_types={"SUMMARY": {"prompt": "{{ id }}: sum up {{ content }}", "max_tokens": 7}},
        content_store=str(tmp_path_factory.mktemp("content")),
        max_event_bytes=70_000,
    )
    for name in pipelines:
        piped.until_pipeline(name, state="running")
    return piped


def run_example(piped, name):
    env = os.environ | piped.environment()
    subprocess.run([sys.executable, EXAMPLES / name / "produce.py"], env=env, check=True, timeout=60)


def test_the_triage_example_routes_and_feeds_a_further_step(piped, scripted):
    run_example(piped, "ticket-triage")
    triaged = piped.events("support.triaged", 2)
    assert {each["data"]["external_id"] for each in triaged} == {"ticket-1", "ticket-2"}
    assert {each["type"] for each in piped.events("support.urgent", 2)} == {"task.decision"}
    [reply] = piped.events("support.replies", 1, external_id="ticket-1")
    assert (reply["pipeline"], reply["answers"]) == ("reply", {"triage": {"team": "billing", "priority": "high"}})
    assert reply["input"]["body"].endswith("Call [phone].") and reply["message"].key() == b"customer-1"
    piped.events("support.replies", 2)
    assert len(scripted.calls("Draft a reply of two sentences to this urgent billing ticket")) == 2

    piped.send("support.urgent", piped.messages("support.urgent")[0].value())  # As the relay may.
    piped.send("support.tickets", b"not json")
    assert piped.events("support.triaged", 1, status="failed")[0]["data"]["error"]["type"] == "unreadable_message"
    piped.until_pipeline("reply", tasks=2, skipped=1, lag=0)
    piped.until_pipeline("triage", tasks=2, skipped=1, unreadable=1)


def test_the_log_example_remembers_each_service(piped, scripted):
    run_example(piped, "log-summaries")
    piped.events("app.log-summaries", 2, thread_id="payments", lane="batch")
    first, _, second = json.loads(scripted.calls("Say in two sentences what went wrong")[1]["body"])["messages"]
    assert "charging [email]" in first["content"] and "([redacted])" in first["content"]
    assert "circuit open" in second["content"]


def test_the_image_example_takes_records_of_3_mb(piped, scripted):
    run_example(piped, "image-moderation")
    piped.events("uploads.review", 2)
    image = json.loads(scripted.calls("May this image")[0]["body"])["messages"][-1]["content"][1]["image_url"]["url"]
    assert image.startswith("data:image/png;base64,iVBOR") and len(image) > 3_000_000
    assert piped.count("task_requests", "object IS NOT NULL") == 2


def test_a_partitions_order_is_kept_through_a_pause_and_the_trace_goes_on(piped, scripted, monkeypatch):
    for name, value in piped.environment(url=piped.running("api")[0].url).items():
        monkeypatch.setenv(name, value)
    label, runner = unique(), CliRunner()

    def send(numbers):
        for partition in (0, 1):
            records = [{"key": partition, "body": f"{label} {partition} {number}"} for number in numbers]
            piped.send("in.ordered", *records, partition=partition, headers={"traceparent": TRACEPARENT})

    send(range(3))
    piped.until_pipeline("ordered", tasks=6)
    assert "paused" in runner.invoke(app, ["pipeline", "pause", "ordered"]).stdout
    send(range(3, 6))
    send(range(6, 9))
    eventually(lambda: piped.count("pipelines", "name = 'ordered' AND waiting_reason = 'paused'"))
    listed = json.loads(runner.invoke(app, ["pipeline", "list", "--json"]).stdout)["data"]
    assert [(each["state"], each["tasks"]) for each in listed if each["name"] == "ordered"] == [("paused", 6)]
    runner.invoke(app, ["pipeline", "resume", "ordered"])
    events = piped.events("out.ordered", 18, status="succeeded")
    for partition in (0, 1):
        said = [json.loads(call["body"])["messages"][0]["content"] for call in scripted.calls(f"{label} {partition}")]
        assert said == [f"{label} {partition} {number}" for number in range(9)]
    assert all(b"a" * 32 in dict(each["message"].headers())["traceparent"] for each in events)
    piped.admin.expect(404, "POST", "/admin/pipelines/nope/pause")
    piped.api.expect(403, "POST", "/admin/pipelines/ordered/pause")


def test_records_that_kafka_deleted_during_a_pause_are_reported(piped):
    piped.admin.expect(200, "POST", "/admin/pipelines/expiring/pause")
    piped.send("in.expiring", {"body": "fetched"}, partition=0)
    eventually(lambda: piped.count("pipelines", "name = 'expiring' AND waiting_reason = 'paused'"))
    piped.until_pipeline("expiring", lag=1)
    piped.send("in.expiring", *[{"body": "deleted"}] * 2, {"body": "kept"}, partition=0)
    [deleted] = piped.kafka_admin.delete_records([TopicPartition("in.expiring", 0, 3)]).values()
    deleted.result()
    piped.admin.expect(200, "POST", "/admin/pipelines/expiring/resume")
    assert sorted(each["data"]["origin"]["offset"] for each in piped.events("out.expiring", 2)) == [0, 3]
    [line] = piped.logs("worker", "kafka deleted records before a pipeline read them")
    assert (line["topic"], line["count"]) == ("in.expiring", 2)


def test_nothing_unredacted_is_kept_or_sent(piped, scripted):
    mail, name = "canary@example.com", "Canary Person"
    record = {"mail": mail, "who": {"Name": name}, "body": f"private {mail}", mail: 1}
    piped.send("in.private", record, record | {"mail": f"x{mail}"}, {"mail": mail}, f'{{"{mail} {name}', key=name)
    events = piped.events("out.private", 4)
    threads = {each["data"]["thread_id"] for each in events if each["type"] == "task.succeeded"}
    assert len(threads) == 2 and all(each.startswith("anon-") for each in threads)
    messages = piped.messages("out.private") + piped.messages(piped.topics.dead_letters)
    seen = repr([(each.key(), each.value()) for each in messages]) + repr(scripted.calls("private"))
    assert "private [email]" in seen and "canary" not in (seen + piped.everything_kept()).lower()


def test_a_pipeline_waits_for_its_tenant_its_allow_list_and_its_cap(piped, scripted):
    piped.send("in.capped", *({"body": unique()} for _ in range(7)))
    piped.until_pipeline("capped", reason="no_tenant")
    [api] = piped.running("api")
    eventually(lambda: Scrape.of(api)("pipeline_blocked", pipeline="capped") == 1)
    piped.admin.expect(201, "POST", "/admin/tenants", json={"name": "small", "max_unfinished": 3, "lanes": ["batch"]})
    piped.until_pipeline("capped", reason="not_allowed", tasks=0)
    piped.admin.expect(200, "PATCH", "/admin/tenants/small", json={"lanes": None})
    piped.until_pipeline("capped", state="waiting", reason="tenant_cap", tasks=3, lag=4)
    now = eventually(lambda: (now := Scrape.of(api))("pipeline_lag", pipeline="capped") == 4 and now)
    assert (now("pipeline_state", pipeline="capped", state="waiting"), now("pipeline_blocked", pipeline="capped")) == (
        1,
        0,
    )
    scripted.open_gate("small")
    piped.events("out.capped", 7, status="succeeded", tenant="small")
    piped.until_pipeline("capped", state="running", lag=0)


def test_a_registrys_outage_waits_and_requeue_reads_kafka_again(piped, registry):
    registry.failure = 503, "{}"
    piped.send("in.avro", avro_order("known"), *(avro_order(f"late {n}", 2) for n in range(4)), b"junk", partition=0)
    piped.until_pipeline("avro", reason="schema_registry", unreadable=0)
    piped.send(piped.topics.submit, {"task_id": "meanwhile", "prompt": "Hi"})
    piped.events(piped.topics.results, 1, external_id="meanwhile")
    registry.failure = None
    piped.until_pipeline("avro", state="running", tasks=1, unreadable=5)
    failed = sorted(
        (e["data"] for e in piped.events("out.avro", 5, status="failed")), key=lambda e: e["origin"]["offset"]
    )
    assert [each["origin"] for each in failed] == [
        {"topic": "in.avro", "partition": 0, "offset": n} for n in range(1, 6)
    ]
    assert "late 1" not in piped.everything_kept()
    ids = [each["id"] for each in failed]
    assert "not in the Schema Registry" in piped.api.expect(409, "POST", f"/tasks/{ids[0]}/requeue")["detail"]

    registry.schemas[2] = registry.schemas[1]
    revived = piped.api.expect(200, "POST", f"/tasks/{ids[1]}/requeue")
    assert (revived["id"], revived["run"], revived["origin"]) == (ids[1], 2, failed[1]["origin"])
    assert piped.api.wait(revived)["result"]["text"].endswith("late 1")
    [deleted] = piped.kafka_admin.delete_records([TopicPartition("in.avro", 0, 2)]).values()
    deleted.result()
    assert "no longer has" in piped.api.expect(409, "POST", f"/tasks/{ids[0]}/requeue")["detail"]
    for dry_run in (True, False):
        tally = piped.admin.expect(200, "POST", f"{LETTERS}/requeue", json={"ids": ids, "dry_run": dry_run})
        assert (tally["count"], tally["passed_over"]) == (2, 2)
    piped.events("out.avro", 3, status="succeeded", run=2)
    assert set(ids) & set(piped.admin.ids(LETTERS)) == {ids[0], ids[4]}


def test_a_further_step_gets_an_answer_too_large_for_kafka_and_pays_for_no_failure(piped):
    piped.send("in.first", {"body": "hello"}, {"no": "body"})
    [event] = piped.events("out.second", 1)
    text = piped.api.read(event["data"])["result"]["text"]
    assert "to second hello 800" in text
    other = piped.api.run()
    piped.send("out.first", {"v": 1, "id": "x", "type": "task.succeeded", "data": {"id": other["id"]}, "link": "/"})
    piped.until_pipeline("second", tasks=1, unreadable=1, lag=0)


def test_each_shape_of_submission_gives_one_task_and_its_result(piped, scripted):
    envelope = {
        "taskId": "订单/7",
        "messageType": "SUMMARY",
        "sourceTopic": "orders",
        "content": {"id": (key := unique())},
    }
    envelope |= {"model": None, "timeoutMs": 5000, "retryCount": 0, "traceId": "t1", "sentAt": 1}
    minimal = {"task_id": "minimal", "prompt": unique(), "attempt": 1}
    native = {"prompt": unique(), "external_id": "native", "idempotency_key": "n", "metadata": {"a": 1}}
    resent = [envelope | {"retryCount": 1, "traceId": "t2"}, minimal | {"attempt": 2}, native]
    piped.send(piped.topics.submit, envelope, minimal, native, *resent, partition=0)
    piped.until_pipeline("submit", skipped=3)
    tasks = {
        name: piped.events(piped.topics.results, 1, external_id=name)[0]["data"]
        for name in ("订单/7", "minimal", "native")
    }
    assert {task["status"] for task in tasks.values()} == {"succeeded"}
    assert tasks["订单/7"]["metadata"] == {"messageType": "SUMMARY", "sourceTopic": "orders", "traceId": "t1"}
    [call] = scripted.calls(key)
    assert json.loads(call["body"])["messages"][0]["content"] == f'{key}: sum up {{"id":"{key}"}}'
    assert piped.api.expect(202, "POST", "/tasks", json=native)["id"] == tasks["native"]["id"]


def test_a_sender_hears_why_its_message_was_refused(piped):
    wrong = {
        "callback_topic": {"taskId": "r1", "content": "Hi", "callbackTopic": "out.ordered"},
        "max_token": {"task_id": "r2", "prompt": "Hi", "max_token": 5},
        "different request": {"taskId": "r3", "content": "Another"},
    }
    piped.send(piped.topics.submit, {"taskId": "r3", "content": "One"}, *wrong.values(), partition=1)
    piped.send(piped.topics.submit, b"{", key="r4")
    for number, said in enumerate([*wrong, "JSON"], 1):
        [event] = piped.events(piped.topics.results, 1, external_id=f"r{number}", status="failed")
        assert said in event["data"]["error"]["message"]
    [letter] = piped.api.ids(external_id="r1")
    piped.admin.expect(200, "PATCH", "/admin/tenants/default", json={"callback_topics": ["out.ordered"]})
    piped.api.expect(200, "POST", f"/tasks/{letter}/requeue")
    piped.events("out.ordered", 1, external_id="r1", status="succeeded")


def test_a_submission_on_a_job_topic_is_pointed_to_the_submit_topic(piped):
    piped.send(piped.jobs_topic, {"taskId": "lost", "content": "Hi"})
    [letter] = eventually(lambda: piped.admin.get(LETTERS, params={"tenant": "system"}).json()["data"])
    assert piped.topics.submit in letter["error"]["message"]
