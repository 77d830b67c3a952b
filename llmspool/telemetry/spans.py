"""The spans of HTTP requests and Kafka messages, under OpenTelemetry's conventions.

An attribute holds an id, a number or a configured name: no path, query, key, error message or content.
"""

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from http import HTTPMethod
from importlib.metadata import version
from typing import Any

from confluent_kafka import KafkaError, Message
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.types import ASGIApp, Receive, Scope, Send

from llmspool.telemetry.tracing import valid_traceparent

FLUSH_SECONDS = 3
_W3C = TraceContextTextMapPropagator()

Attributes = Mapping[str, Any]


class Spans:
    def __init__(self, provider: TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("llmspool", version("llmspool"))
        # The traceparent for the HTTP requests that the present asyncio task makes.
        self.outgoing: ContextVar[str | None] = ContextVar("traceparent", default=None)

    def start(self, name: str, kind: SpanKind, parent: str | None, attributes: Attributes) -> Span:
        return self._tracer.start_span(name, _context_of(parent), kind, _given(attributes))

    def start_for_message(
        self,
        operation: str,
        kind: SpanKind,
        topic: str,
        created: str | None,
        attributes: Attributes,
        at: int | None = None,
    ) -> Span:
        """The conventions ask for a link to where the message was created. It is the parent too, to make one trace."""
        context = _context_of(created)
        links = [Link(get_current_span(context).get_span_context())] if created else []
        attributes = {**_messaging(operation), "messaging.destination.name": topic, **attributes}
        return self._tracer.start_span(f"{operation} {topic}", context, kind, _given(attributes), links, at)

    def created(self, parent: str | None) -> str | None:
        """Each task gets a span for all that follows to hang from, so that those of one request stay apart."""
        span = self.start("create", SpanKind.PRODUCER, parent, _messaging("create"))
        span.end()
        return traceparent_of(span)

    def sent(
        self, topic: str, job_id: str | None, created: str, since: int, error: KafkaError | None, sent: Message | None
    ) -> None:
        """A client's span, since the message carries the context of its creation and not of this."""
        span = self.start_for_message("send", SpanKind.CLIENT, topic, created, job_attributes(job_id), since)
        if sent is not None and not error:
            span.set_attributes(position_attributes(sent.partition(), sent.offset()))
        finish(span, error.name() if error else None)

    def around_requests(self, app: ASGIApp) -> ASGIApp:
        """The routes find the request's own span in the `traceparent` header, in place of the caller's."""

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
            caller = valid_traceparent(dict(scope["headers"]).get(b"traceparent"))
            name = method.replace("_OTHER", "HTTP")
            span = self.start(name, SpanKind.SERVER, caller, {"http.request.method": method, "url.scheme": "http"})
            others = [header for header in scope["headers"] if header[0] != b"traceparent"]
            scope["headers"] = [*others, (b"traceparent", (traceparent_of(span) or "").encode())]
            status = None

            async def noting(message: Any) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, noting)
            finally:
                route = getattr(scope.get("route"), "path", None)
                span.update_name(f"{name} {route}" if route else name)
                span.set_attributes(_given({"http.route": route, "http.response.status_code": status}))
                finish(span, None if status and status < 500 else str(status or "no_response"))

        return serve

    def close(self) -> None:
        """Sends what is left. The SDK would wait 30 s for a collector that is away."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(FLUSH_SECONDS)


def traceparent_of(span: Span) -> str | None:
    ids = span.get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else None


def finish(span: Span, error_type: str | None, attributes: Attributes | None = None) -> None:
    span.set_attributes(_given({**(attributes or {}), "error.type": error_type}))
    if error_type:
        span.set_status(StatusCode.ERROR)
    span.end()


def job_attributes(job_id: str | None) -> dict[str, Any]:
    return {"messaging.message.id": job_id, "messaging.kafka.message.key": job_id}


def position_attributes(partition: int | None, offset: int | None) -> dict[str, Any]:
    return _given({"messaging.destination.partition.id": str(partition), "messaging.kafka.offset": offset})


def _messaging(operation: str) -> dict[str, str]:
    return {"messaging.system": "kafka", "messaging.operation.name": operation, "messaging.operation.type": operation}


def _context_of(traceparent: str | None) -> Context:
    return _W3C.extract({"traceparent": traceparent} if traceparent else {}, Context())


def _given(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
