"""One deployment, with tracing on, goes through these in order."""

import contextlib
import re
import secrets
from collections import defaultdict

import pytest

from cli.stack.throwaway import KINDS
from tests.conftest import QUICK, started
from tests.harness import Deployment, eventually, task_body, unique
from tests.monitoring.collector import Collector, Scrape
from tests.monitoring.promtool import promtool
from tests.monitoring.shipped import DOCS, QUERIES

CALLER = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def collector():
    with started(Collector()) as collector:
        yield collector


@pytest.fixture(scope="module")
def stack(data_dir, postgres, kafka, scripted, collector):
    prices = {"input_price": 1000, "output_price": 2000, "spending_cap": 1000}
    models = {"default": {"base_url": scripted.base_url, "name": "watched", "provider": "vllm", **prices}}
    settings = QUICK | {"models": models, "model_base_url": None, "model_name": None, "metrics_cache_seconds": 0}
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as stack:
        collector.watch(stack, OTEL_EXPORTER_OTLP_HEADERS="x-key=from-dotenv")
        stack.migrate()
        stack.start(*KINDS)
        eventually(lambda: Scrape.of(stack.roles[0])("consumer_lag") == Scrape.of(stack.roles[1])("consumer_lag") == 0)
        stack.at_start = Scrape.of(*stack.roles)
        yield stack


def traceparent(trace_id, flags="01"):
    return {"traceparent": f"00-{trace_id}-{CALLER}-{flags}"}


def test_counters_start_at_zero_and_count_each_event_once(stack, scripted):
    api = stack.api
    api.run(webhook_url=scripted.webhook_url(unique()))
    api.run({"status": 400}, webhook_url=scripted.webhook_url(unique(), {"status": 410}))
    api.run({"hang_up": True}, {})
    cancelled = api.submit({"gate": "never"}, prompt=(prompt := unique()))
    eventually(lambda: scripted.calls(prompt))
    assert Scrape.of(stack.roles[2])("calls_in_progress", kind="task") >= 1
    api.expect(200, "POST", f"/tasks/{cancelled['id']}/cancel")
    api.expect(422, "POST", "/tasks", json={})
    stack.produce(stack.jobs_topic, b"junk")

    expected = [
        ("tasks_accepted_total", {"lane": "default", "model": "default"}, 4),
        ("tasks_ended_total", {"status": "succeeded", "lane": "default", "model": "default"}, 2),
        ("tasks_ended_total", {"status": "failed", "error_type": "invalid_request"}, 1),
        ("tasks_ended_total", {"status": "cancelled"}, 1),
        ("model_calls_total", {}, 5),
        ("model_calls_total", {"outcome": "aborted"}, 1),
        ("model_calls_total", {"outcome": "failed", "error_type": "provider_error"}, 1),
        ("model_call_seconds_count", {}, 5),
        ("wait_seconds_bucket", {"queue": "default.default", "le": "300.0"}, 5),
        ("retries_total", {"queue": "default.default", "cause": "failure"}, 1),
        ("possibly_billed_calls_total", {}, 2),
        ("possibly_billed_repeats_total", {}, 1),
        ("tokens_total", {"type": "input"}, 32),
        ("tokens_total", {"type": "output"}, 80),
        ("cost_total", {}, pytest.approx(0.192)),
        ("dead_letters_total", {}, 2),
        ("webhooks_ended_total", {"status": "succeeded"}, 1),
        ("webhooks_ended_total", {"status": "failed"}, 1),
        ("webhook_attempts_total", {"error_type": "receiver_error"}, 1),
        ("webhook_call_seconds_count", {}, 2),
        ("messages_published_total", {"topic": stack.jobs_topic}, 4),
        ("http_responses_total", {"status": "202"}, 4),
        ("http_responses_total", {"status": "422"}, 1),
    ]

    def settled():
        now = Scrape.of(*stack.roles)
        return all(now(name, **labels) >= value for name, labels, value in expected if name != "cost_total") and now

    now = eventually(settled)
    for name, labels, value in expected:
        assert (name, stack.at_start(name, **labels), now(name, **labels)) == (name, 0, value)

    def series(scrape):
        return {(each.name, *each.labels.values()) for each in scrape.samples if each.name.endswith("_total")}

    assert series(now) == series(stack.at_start)
    of_relay = Scrape.of(stack.roles[1])
    assert of_relay("dead_letters_open", error_type="invalid_request") == 1
    assert of_relay("dead_letters_open", error_type="unreadable_message") == 1
    assert of_relay("model_spent") >= 0.192
    assert "model_spen" not in stack.api.get("/metrics").text


def test_what_the_alerts_dashboard_and_docs_name_is_exported(stack):
    scrapes = [Scrape.of(role) for role in stack.roles]
    for each in scrapes:
        promtool("check", "metrics", stdin=each.text)
    exported = defaultdict(list)
    for sample in (sample for each in scrapes for sample in each.samples):
        exported[sample.name].append(sample.labels)

    for query, text in QUERIES:
        labels = {"namespace", "instance"}  # Prometheus adds these.
        selectors = re.findall(r"\b((?:llmspool|process)_\w+)(?:\{([^}]*)\})?", query)
        assert selectors
        for name, matchers in selectors:
            assert exported.get(name), name
            labels |= exported[name][0].keys()
            for label, operator, pattern in re.findall(r'(\w+)(=~|!=|=)"([^"$]*)"', matchers):
                for wanted in pattern.split("|") if operator == "=~" else [re.escape(pattern)]:
                    assert any(re.fullmatch(wanted, each[label]) for each in exported[name]), (query, wanted)
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on|group_left) \(([^)]*)\)", query)))
        assert {*grouped, *re.findall(r"\{\{(?: \$labels\.)?(\w+)", text)} <= labels, query

    documented = re.findall(r"^\| `(llmspool_\w+)`", (DOCS / "monitoring.md").read_text(), re.MULTILINE)
    assert set(documented) == {re.sub("_(bucket|count|sum)$", "", name) for name in exported if "llmspool_" in name}
    assert "/metrics" not in stack.api.get("/openapi.json").json()["paths"]


def test_one_trace_leads_from_the_caller_to_the_webhook(stack, scripted, collector):
    trace_id, name, topics = secrets.token_hex(16), unique(), stack.topics
    body = task_body({"status": 500}, {}, prompt=name, max_tokens=77, webhook_url=scripted.webhook_url(name))
    task = stack.api.expect(202, "POST", "/tasks", json=body, headers=traceparent(trace_id))
    spans = eventually(lambda: len(spans := collector.trace(trace_id)) >= 11 and spans)

    by_id = {span.id: span.name for span in spans} | {CALLER: "the caller"}
    jobs, retries, webhooks = stack.jobs_topic, topics.task_queues[0].retry_topic, topics.webhook_queue.topic
    assert [(span.name, span.kind, span.service, by_id[span.parent], span.failed) for span in spans] == [
        ("POST /tasks", "SERVER", "llmspool-api", "the caller", False),
        ("create", "PRODUCER", "llmspool-api", "POST /tasks", False),
        (f"send {jobs}", "CLIENT", "llmspool-relay", "create", False),
        (f"process {jobs}", "CONSUMER", "llmspool-worker", "create", True),
        ("chat watched", "CLIENT", "llmspool-worker", f"process {jobs}", True),
        (f"send {retries}", "CLIENT", "llmspool-relay", "create", False),
        (f"process {retries}", "CONSUMER", "llmspool-worker", "create", False),
        ("chat watched", "CLIENT", "llmspool-worker", f"process {retries}", False),
        (f"send {webhooks}", "CLIENT", "llmspool-relay", "create", False),
        (f"process {webhooks}", "CONSUMER", "llmspool-worker", "create", False),
        ("POST", "CLIENT", "llmspool-worker", f"process {webhooks}", False),
    ]
    request, create, send, process, failed, _, _, chat, _, _, hook = spans
    assert request.attributes["http.response.status_code"] == 202
    attempt = stack.api.attempts(task)[0]["message"]
    message = {
        "messaging.system": "kafka",
        "messaging.destination.name": jobs,
        "messaging.destination.partition.id": str(attempt["partition"]),
        "messaging.kafka.offset": attempt["offset"],
        "messaging.message.id": task["id"],
    }
    for span, operation in (send, "send"), (process, "process"):
        assert span.attributes.items() >= (message | {"messaging.operation.type": operation}).items()
        assert span.links == [create.id]
    assert process.attributes["messaging.consumer.group.name"] == topics.worker_group
    assert (failed.attributes["error.type"], failed.attributes["http.response.status_code"]) == ("provider_error", 500)
    assert {name: value for name, value in chat.attributes.items() if name.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "vllm",
        "gen_ai.request.model": "watched",
        "gen_ai.request.max_tokens": 77,
        "gen_ai.response.id": "chatcmpl-scripted",
        "gen_ai.response.model": "watched",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 16,
        "gen_ai.usage.output_tokens": 40,
    }
    calls = [*scripted.calls(name), *scripted.webhooks(name)]
    assert [call["headers"]["traceparent"] for call in calls] == [
        f"00-{trace_id}-{span.id}-01" for span in (failed, chat, hook)
    ]
    assert collector.keys == {"from-dotenv"}


def test_the_callers_sampling_holds_and_a_missing_or_bad_header_starts_a_trace(stack, collector):
    unsampled, bulk = secrets.token_hex(16), secrets.token_hex(16)

    def trace_of(headers):
        task = stack.api.wait(stack.api.expect(202, "POST", "/tasks", json=task_body(), headers=headers))
        return stack.sql("SELECT traceparent FROM tasks WHERE id = %s", task["id"])[0][0].split("-")[1]

    assert trace_of(traceparent(unsampled, "00")) == unsampled
    for trace_id in trace_of({}), trace_of(traceparent("0" * 32)), trace_of({"traceparent": b"\xff" * 900}):
        spans = eventually(lambda trace_id=trace_id: len(spans := collector.trace(trace_id)) == 5 and spans)
        assert (spans[0].name, spans[0].parent) == ("POST /tasks", "")
    stack.api.expect(202, "POST", "/tasks/bulk", json={"tasks": [task_body(), task_body()]}, headers=traceparent(bulk))
    spans = eventually(lambda: len(spans := collector.trace(bulk)) == 9 and spans)
    assert spans[0].name == "POST /tasks/bulk"
    assert len({span.parent for span in spans if span.kind == "CONSUMER"}) == 2
    assert collector.trace(unsampled) == []
    routes = {span.attributes.get("http.route") for span in collector.spans}
    assert "/tasks/{id}" in routes
    stack.api.expect(200, "GET", f"/tasks/{stack.api.run()['id']}", headers=traceparent(poll := secrets.token_hex(16)))
    assert eventually(lambda: collector.trace(poll))[0].name == "GET /tasks/{id}"
    assert not routes & {"/metrics", "/readyz"}


def test_backlog_lag_and_outbox_stay_in_sight_without_workers_and_relay(stack):
    api, relay, worker = stack.roles
    eventually(lambda: Scrape.of(api)("consumer_lag") == 0)
    worker.kill()
    stack.api.submit_many([task_body() for _ in range(3)] + [task_body(not_before="2100-01-01T00:00:00Z")])
    eventually(lambda: Scrape.of(relay)("consumer_lag", topic=stack.jobs_topic) == 3)
    relay.kill()
    stack.api.submit_many([task_body(lane="batch"), task_body(lane="batch")])
    stack.sql("UPDATE outbox SET due_at = now() - interval '100 seconds' WHERE due_at <= now()")
    stack.sql("UPDATE tasks SET due_at = now() - interval '1 hour' WHERE lane = 'batch'")
    stack.admin.expect(200, "POST", "/admin/models/default/pause")

    now = eventually(lambda: (now := Scrape.of(api))("model_state", state="paused") == 1 and now)
    assert [now("backlog", lane="default", state=state) for state in ("due", "later", "running")] == [3, 1, 0]
    assert now("backlog", lane="batch", model="default") == now("outbox_due") == 2
    assert 3600 <= now("backlog_oldest_seconds", lane="batch") < 3900
    assert 100 <= now("outbox_oldest_seconds") < 400
    assert (now("consumer_lag"), now("model_state"), now("dependency_up", dependency="postgresql")) == (3, 1, 1)
