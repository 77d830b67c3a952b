"""One configured model: what to send it for a task, and what its reply means. It makes no call."""

import re
import zlib
from dataclasses import dataclass, field
from typing import Any

import httpx
from msgspec import json
from msgspec.structs import replace

from llmspool.db.database import storable
from llmspool.json_input import parse_leniently
from llmspool.refusals import TooLarge
from llmspool.settings import ModelSettings, SettingError
from llmspool.tasks.response_schema import ResponseSchema, compile_schema
from llmspool.tasks.submission import RESERVED_PARAMS
from worker.http import JSON_HEADERS
from worker.http_connection import RawHeaders, Reply
from worker.providers.answers import plain_result, structured_result
from worker.providers.anthropic_messages import AnthropicMessages
from worker.providers.blame import sort_error
from worker.providers.chat_completions import AzureChatCompletions, ChatCompletions
from worker.providers.completion import Usage, as_count, as_object, as_text
from worker.providers.embeddings import embeddings_result, embeddings_url
from worker.providers.keys import Key
from worker.providers.quirks import provider_of, quirks_of
from worker.providers.rate_headers import limits_per_minute
from worker.providers.reading import Blame, CallError, Reading
from worker.providers.structured import Repair, ask_for

MAX_MESSAGE_LENGTH = 1000
# Some models refuse a smaller cap, before they look at the account.
PROBE_CAP = 16
_ADAPTERS = {"azure": AzureChatCompletions, "anthropic": AnthropicMessages}
# A gateway gave up on the model, which may well have gone on.
_GATEWAY_FAILURES = (502, 504, 524)
_ABOUT_THE_FORMAT = re.compile(r"response[_ ]format|output_config|json[_ ](object|mode)|schema|grammar", re.IGNORECASE)
_NO_REPAIR = Repair()


@dataclass(slots=True)
class Prepared:
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    key: str | None = field(repr=False)
    cap: int | None
    schema: ResponseSchema | None
    repair: Repair = field(repr=False)
    has_format: bool
    embeds: bool


class Provider:
    def __init__(self, name: str, model: ModelSettings) -> None:
        if reserved := sorted(model.params.keys() & RESERVED_PARAMS - {"temperature"}):
            raise SettingError(f"models.{name}.params: may not set {', '.join(reserved)}")
        self._model = model
        self._key = Key(name, model)
        try:
            self._kind = provider_of(model)
            self._quirks = quirks_of(model)
            self._adapter = _ADAPTERS.get(self._kind, ChatCompletions)(self._quirks)
            self.url = self._adapter.url(httpx.URL(model.base_url))
            self.embeddings_url = embeddings_url(self.url)
        except (ValueError, httpx.InvalidURL) as error:
            raise SettingError(f"models.{name}.base_url: {error}") from None
        try:
            self.probe()
        except ValueError as error:
            raise SettingError(f"models.{name}.params: {error}") from None

    def prepare(
        self, stored: bytes, *, idempotency_key: str, repair: bytes | None = None, default_cap: int | None = None
    ) -> Prepared | CallError:
        try:
            task = json.decode(stored)
            cap = task.pop("max_tokens", None) or self._model.max_tokens or default_cap
            document = task.pop("response_schema", None)
            schema = None if document is None else compile_schema(document)
            request = self._model.params | task.pop("params", {}) | task
            if "input" in task:
                prepared = self._prepared_embeddings(request)
            else:
                prepared = self._prepared(request, cap, schema, Repair.load(repair) if repair else _NO_REPAIR)
        except ValueError as error:
            message = _safe(f"The request cannot be sent to this model: {error}", None)
            return CallError(Blame.REQUEST, "invalid_request", message)
        if header := self._model.idempotency_header:
            # A repair is another request, which must not be answered from the first one's cache.
            prepared.headers[header] = f"{idempotency_key}-{zlib.crc32(repair):08x}" if repair else idempotency_key
        return prepared

    def probe(self, cap: int = PROBE_CAP) -> Prepared:
        # Params can choose the route, so they stay; but a thinking budget above the cap is refused unseen.
        params = {name: value for name, value in self._model.params.items() if name != "thinking"}
        return self._prepared(params | {"messages": [{"role": "user", "content": "Hi"}]}, cap, None, _NO_REPAIR)

    def embeddings_probe(self) -> Prepared:
        return self._prepared_embeddings(self._model.params | {"input": "Hi"})

    def _prepared_embeddings(self, request: dict[str, Any]) -> Prepared:
        if self.embeddings_url is None:
            raise ValueError("its API has no embeddings")
        body, key = json.encode(request | {"model": self._model.name}), self._key.current()
        headers = JSON_HEADERS | self._adapter.headers(key)
        return Prepared(headers, body, key, None, None, _NO_REPAIR, False, True)

    def _prepared(
        self, request: dict[str, Any], cap: int | None, schema: ResponseSchema | None, repair: Repair
    ) -> Prepared:
        request["model"] = self._model.name
        if schema is not None:
            ask_for(schema, request, self._quirks, repair)
        for name in self._quirks.omit_params:
            request.pop(name, None)
        has_format = schema is not None and "response_format" in request
        body = json.encode(self._adapter.body(request, cap))
        key = self._key.current()
        headers = JSON_HEADERS | self._adapter.headers(key)
        return Prepared(headers, body, key, cap, schema, repair, has_format, False)

    def read(self, prepared: Prepared, reply: Reply) -> Reading:
        headers = reply.headers
        document = _parsed(reply)
        if compressed := document is None and headers.get(b"content-encoding", b"identity") != b"identity":
            reply = replace(reply, body=b"")  # Of no use in a message.
        response = as_object(document)
        usage = self._adapter.usage(as_object(response.get("usage")))
        if prepared.embeds:  # Some give only the total, and all of it is input.
            tokens = as_count(as_object(response.get("usage")).get("total_tokens")) or usage.input
            usage = Usage(tokens, None if tokens is None else 0)
        cost = self._cost(usage)

        answer: dict[str, Any] | CallError
        if reply.status != 200 or _holds_error(document):
            answer = _allow_for_format(prepared, sort_error(self._kind, reply, document))
        elif not reply.whole:
            answer = CallError(Blame.REQUEST, "invalid_output", "The response is over the size limit.")
        elif compressed:
            answer = CallError(Blame.OUTAGE, "provider_error", "The response is compressed, which was not asked for.")
        elif prepared.embeds:
            answer = embeddings_result(response, reply.body)
        else:
            answer = self._answer(prepared, response, headers)

        if isinstance(answer, CallError):
            answer.message = _safe(answer.message, prepared.key)
            answer.possibly_billed = usage.input is None and (reply.status == 200 or reply.status in _GATEWAY_FAILURES)
        else:
            answer["model"] = as_text(response.get("model")) or self._model.name
            answer["usage"] = {"input_tokens": usage.input, "output_tokens": usage.output}
            answer["cost"] = cost
        metered = None
        if usage.input is not None and usage.output is not None:
            metered = self._quirks.meter(usage.input, usage.cache_read, usage.output, prepared.cap)
        return Reading(answer, usage.input, usage.output, cost, metered, *limits_per_minute(headers))

    def _answer(self, prepared: Prepared, response: dict[str, Any], headers: RawHeaders) -> dict[str, Any] | CallError:
        if (completion := self._adapter.completion(response)) is None:
            return CallError(Blame.OUTAGE, "provider_error", "The response is not a chat completion.")
        result = plain_result(completion, partial=headers.get(b"x-dashscope-partialresponse") == b"true")
        if prepared.schema is None or isinstance(result, CallError):
            return result
        return structured_result(result, prepared.schema, prepared.repair, self._model.max_repairs)

    def _cost(self, usage: Usage) -> float | None:
        model = self._model
        if model.input_price is None or model.output_price is None or usage.input is None or usage.output is None:
            return None
        total, fresh = usage.output * model.output_price, usage.input
        for tokens, price in (usage.cache_read, model.cached_input_price), (usage.cache_write, model.cache_write_price):
            if price is not None:
                total += min(tokens, fresh) * price
                fresh = max(fresh - tokens, 0)
        return round((total + fresh * model.input_price) / 1e6, 12)


def _parsed(reply: Reply) -> Any:
    try:
        return parse_leniently(reply.body) if reply.whole else None
    except (ValueError, TooLarge):
        return None


def _holds_error(document: Any) -> bool:
    response = as_object(document[0] if isinstance(document, list) and document else document)
    return bool(response.get("error")) or response.get("object") == "error"


def _allow_for_format(prepared: Prepared, error: CallError) -> CallError:
    """Support for schemas varies by model and by keyword, and an instruction works everywhere."""
    if prepared.has_format and error.type == "invalid_request" and _ABOUT_THE_FORMAT.search(error.message):
        error.blame = Blame.ANSWER
        error.repair = prepared.repair.model_copy(update={"prompt_only": True}).dump()
    return error


def _safe(message: str, key: str | None) -> str:
    """Providers quote a key that they reject. A placeholder such as "x" is no secret, and is in many words."""
    if key and len(key) > 3:
        message = message.replace(key, "[key]")
    return storable(message[:MAX_MESSAGE_LENGTH])
