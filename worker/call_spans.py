"""The spans of a claimed job: its processing, and within that the call to the model or the receiver."""

import asyncio
import contextlib
import re
from typing import Any

import httpx
import orjson
from opentelemetry.trace import SpanKind

from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import Claim, Failure, NotCalled, Origin, Outcome, Success
from llmspool.spool import Spool
from llmspool.telemetry.spans import Spans, finish, job_attributes, position_attributes, traceparent_of
from worker.calls import Caller
from worker.providers.completion import as_count, as_object
from worker.providers.quirks import provider_of

# Where the conventions have a name of their own.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "anthropic-openai": "anthropic",
    "gemini": "gcp.gemini",
    "generic": "openai",
}
# A provider may put anything in the fields that are meant for a name.
_NAME = re.compile(r"[\w.:/@+-]{1,128}", re.ASCII)


class TracedCaller(Caller):
    """Stands in for a caller, for one job."""

    def __init__(self, spool: Spool, spans: Spans, kind: JobKind, caller: Caller, claim: Claim, origin: Origin) -> None:
        self.model = caller.model
        self._settings = spool.settings
        self._spans = spans
        self._caller = caller
        self._is_webhook = kind is spool.deliveries
        self._error_type: str | None = None
        attributes = job_attributes(claim.id) | position_attributes(origin.partition, origin.offset)
        attributes |= {
            "messaging.consumer.group.name": spool.topics.worker_group,
            "llmspool.run": claim.run,
            "llmspool.attempt": claim.attempt,
        }
        self._processing = spans.start_for_message(
            "process", SpanKind.CONSUMER, origin.topic, claim.traceparent, attributes
        )

    async def call(self, claim: Claim) -> Outcome:
        if not (self.model or self._is_webhook):
            return await self._caller.call(claim)  # A task for a model that this worker does not know.
        name, attributes = self._describe(claim)
        span = self._spans.start(name, SpanKind.CLIENT, traceparent_of(self._processing), attributes)
        self._spans.outgoing.set(traceparent_of(span))
        try:
            outcome = await self._caller.call(claim)
        except BaseException as error:
            self._error_type = "interrupted" if isinstance(error, asyncio.CancelledError) else "internal_error"
            finish(span, self._error_type)
            raise
        finally:
            self._spans.outgoing.set(None)
        self._error_type = outcome.error_type
        if not isinstance(outcome, NotCalled):  # Nothing was sent, and a span that never ends is never exported.
            answer = _answer_attributes(outcome) if self.model and span.is_recording() else {}
            if operation := answer.get("gen_ai.operation.name"):
                span.update_name(f"{operation} {attributes['gen_ai.request.model']}")
            finish(span, outcome.error_type, answer | {"http.response.status_code": outcome.http_status})
        return outcome

    async def judge(self, claim: Claim, failure: Failure) -> None:
        await self._caller.judge(claim, failure)

    async def stow(self, answer: Success) -> None:
        await self._caller.stow(answer)

    def settled(self, claim: Claim) -> None:
        self._caller.settled(claim)
        finish(self._processing, self._error_type)

    def _describe(self, claim: Claim) -> tuple[str, dict[str, Any]]:
        if not self.model:
            attributes = {"http.request.method": "POST", "http.request.resend_count": claim.attempt - 1 or None}
            return "POST", attributes | _server(claim.details.url)
        model, task = self._settings.models[self.model], claim.details
        provider = provider_of(model)
        request = _parsed(task.body if self._processing.is_recording() else b"")
        operation = "embeddings" if "input" in request else "chat"
        cap = (as_count(request.get("max_tokens")) or model.max_tokens) if "messages" in request else None
        return f"{operation} {model.name}", _server(model.base_url) | {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model.name,
            "gen_ai.request.max_tokens": cap,
            "llmspool.model": self.model,
            "llmspool.lane": task.lane,
        }


def _server(url: str) -> dict[str, Any]:
    """The rest of a receiver's URL is often its secret."""
    parts = httpx.URL(url)
    return {"server.address": parts.host, "server.port": parts.port or (443 if parts.scheme == "https" else 80)}


def _answer_attributes(outcome: Outcome) -> dict[str, Any]:
    result, response = map(_parsed, (outcome.result, outcome.response) if isinstance(outcome, Success) else (b"", b""))
    finish_reason = _name(result.get("finish_reason"))
    return {
        # A request in the content store is not fetched for its span, so only the answer tells.
        "gen_ai.operation.name": "embeddings" if response.get("object") == "list" else None,
        "gen_ai.response.id": _name(response.get("id")),
        "gen_ai.response.model": _name(result.get("model")),
        "gen_ai.response.finish_reasons": finish_reason and [finish_reason],
        "gen_ai.usage.input_tokens": outcome.input_tokens,
        "gen_ai.usage.output_tokens": outcome.output_tokens,
        "llmspool.cost": outcome.cost,
        "llmspool.possibly_billed": outcome.possibly_billed or None,
    }


def _parsed(document: bytes) -> dict[str, Any]:
    with contextlib.suppress(orjson.JSONDecodeError):
        return as_object(orjson.loads(document))
    return {}


def _name(value: object) -> str | None:
    return value if isinstance(value, str) and _NAME.fullmatch(value) else None
