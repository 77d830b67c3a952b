import secrets
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from llmspool.runtime.responses import observed
from llmspool.telemetry import tracing
from tests.conftest import started
from tests.harness import eventually, task_body, unique
from tests.monitoring.collector import Collector

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


@pytest.mark.parametrize(
    ("variables", "on"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "ours", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
        (ENDPOINT, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://127.0.0.1/v1/traces"}, True),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, True),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
        (
            ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"},
            True,
        ),
    ],
)
def test_the_standard_variables_decide(variables, on):
    assert tracing.wanted(variables) is on


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318"),
    ],
)
def test_a_variable_that_cannot_be_followed_is_named_and_stops_only_the_traces(name, value, capfd):
    with tracing.exporting("api", ENDPOINT | {name: value}):
        assert tracing.traceparent_for_task(None) is None
    assert f"{name}: must be" in capfd.readouterr().err


def test_a_task_with_no_trace_starts_one_which_is_sent_before_the_exit(monkeypatch, caplog):
    with started(Collector()) as collector:
        variables = collector.variables | {
            "OTEL_BSP_SCHEDULE_DELAY": "3600000",
            "OTEL_SERVICE_NAME": "ours",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key: collector-secret",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("llmspool.telemetry.spans.FLUSH_SECONDS", 60)
        with tracing.exporting("worker", variables):
            stored = tracing.traceparent_for_task(b"junk")
    [span] = collector.spans
    assert (stored.split("-")[1:3], span.parent, span.service) == ([span.trace, span.id], "", "ours")
    assert "OTEL_EXPORTER_OTLP_HEADERS" in caplog.text
    assert "collector-secret" not in caplog.text


async def test_fastapis_own_spans_which_quote_the_query_stay_off():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    app = FastAPI(telemetry={"tracer_provider": provider})
    for served, query in (observed(app), "ours"), (app, "bare"):
        await httpx.AsyncClient(transport=httpx.ASGITransport(served)).get(f"http://api/tasks?external_id={query}")
    assert [span.attributes["url.query"] for span in exporter.get_finished_spans()] == ["external_id=bare"]


def test_with_tracing_off_the_callers_context_is_only_passed_on(shared, scripted):
    name, traceparent = unique(), f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
    body = task_body(prompt=name, webhook_url=scripted.webhook_url(name))
    shared.api.expect(202, "POST", "/tasks", json=body, headers={"traceparent": traceparent})
    [webhook] = eventually(lambda: scripted.webhooks(name))
    assert webhook["headers"]["traceparent"] == traceparent
    assert "traceparent" not in scripted.calls(name)[0]["headers"]


def test_no_role_imports_the_sdk_by_itself():
    program = """if True:
        import sys, app.main, relay.main, worker.main
        from llmspool.telemetry import tracing
        with tracing.exporting("api", {}):
            print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "prometheus_client"))])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
