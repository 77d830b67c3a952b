import asyncio
import contextlib

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from llmspool.jobs.outcomes import Claim, NotCalled, Origin, Success
from llmspool.settings import Settings
from llmspool.spool import Spool
from llmspool.tasks.kind import TaskDetails
from llmspool.telemetry.spans import Spans
from worker.call_spans import TracedCaller
from worker.calls import Caller


def made(kind, **fields):
    return kind(**dict.fromkeys(kind.__struct_fields__) | fields)


@pytest.mark.parametrize(
    ("body", "outcome", "expected"),
    [
        (b'{"input": "Hi"}', Success(), [("embeddings m", None), ("process jobs", None)]),
        (b"", Success(response=b'{"object": "list"}'), [("embeddings m", None), ("process jobs", None)]),
        (b"", Success(response=b'{"id": "a secret, in words"}'), [("chat m", None), ("process jobs", None)]),
        (b"", NotCalled(error_type="invalid_request"), [("process jobs", "invalid_request")]),
        (b"", asyncio.CancelledError(), [("chat m", "interrupted"), ("process jobs", "interrupted")]),
        (b"", ValueError("a secret"), [("chat m", "internal_error"), ("process jobs", "internal_error")]),
    ],
)
async def test_a_calls_span_says_what_was_sent_and_how_it_ended(body, outcome, expected):
    class Model(Caller):
        model = "default"

        async def call(self, claim):
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    spool = Spool(Settings(database_url="postgresql://127.0.0.1/x", model_base_url="http://127.0.0.1", model_name="m"))
    claim = made(Claim, id="1", details=made(TaskDetails, body=body))
    caller = TracedCaller(spool, Spans(provider), spool.tasks, Model(), claim, Origin("jobs", 0, 0))
    with contextlib.suppress(asyncio.CancelledError, ValueError):
        await caller.call(claim)
    caller.settled(claim)
    spans = exporter.get_finished_spans()
    assert [(span.name, span.attributes.get("error.type")) for span in spans] == expected
    assert "secret" not in "".join(span.to_json() for span in spans)
