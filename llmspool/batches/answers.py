"""A task's outcome, as OpenAI would have answered."""

import time
from typing import Any

from msgspec import json
from pydantic_core import from_json

from llmspool.batches.requests import EMBEDDINGS
from llmspool.json_input import parse_leniently
from llmspool.refusals import Forbidden, Invalid, Refusal, TooLarge
from llmspool.tasks.admission import UnknownModel

_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# By a task's error type: the status, and OpenAI's code where it has one.
_FAILURES = {
    "invalid_request": (400, None),
    "context_length": (400, "context_length_exceeded"),
    "content_filtered": (400, "content_filter"),
    "model_not_allowed": (403, None),
    "timeout": (504, None),
}

Answer = tuple[int, dict[str, Any]]  # A status and a body.


def envelope(status: int, message: str, param: str | None = None, code: str | None = None) -> Answer:
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def failure(error_type: str, message: str) -> Answer:
    status, code = _FAILURES.get(error_type, (502, None))
    return envelope(status, message, code=code or error_type)


def refused(refusal: Refusal) -> Answer:
    """For a request that could not become a task."""
    if isinstance(refusal, UnknownModel):
        return envelope(404, str(refusal), "model", "model_not_found")
    if isinstance(refusal, Invalid):
        return envelope(400, str(refusal), refusal.errors[0].field)
    return envelope({Forbidden: 403, TooLarge: 413}.get(type(refusal), 400), str(refusal))


def success(endpoint: str, task_id: str, result: bytes, response: bytes) -> dict[str, Any]:
    """What the provider sent, made whole where it falls short of OpenAI's form."""
    known, body = from_json(result), parse_leniently(response)
    if endpoint == EMBEDDINGS:
        tokens = known["usage"]["input_tokens"] or 0
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {**body, "object": "list", "model": known["model"], "usage": _object(body.get("usage")) | usage}
    if not isinstance(choices := body.get("choices"), list):  # Anthropic's own form.
        cached = _object(body.get("usage")).get("cache_read_input_tokens") or 0
        body, choices = {"usage": {"prompt_tokens_details": {"cached_tokens": cached}}}, [{}]
    choice = next(each for each in choices if isinstance(each, dict))
    message = choice["message"] = _object(choice.get("message"))
    message["role"] = "assistant"
    message["content"] = known["text"] if known["json"] is None else json.encode(known["json"]).decode()
    message["refusal"] = known.get("refusal")
    if "tool_calls" in known and not message.get("function_call"):
        message["tool_calls"] = known["tool_calls"]
    finish = "length" if "truncated" in known else known["finish_reason"]
    choice["index"], choice["finish_reason"] = 0, finish if finish in _FINISH_REASONS else "stop"
    choice.setdefault("logprobs", None)
    prompt, output = known["usage"]["input_tokens"], known["usage"]["output_tokens"]
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": (prompt or 0) + (output or 0)}
    return {
        **body,
        "id": body.get("id") or f"chatcmpl-{task_id}",
        "object": "chat.completion",
        "created": body.get("created") or int(time.time()),
        "model": known["model"],
        "choices": [choice],
        "usage": None if prompt is None or output is None else _object(body.get("usage")) | counts,
    }


def token_details(body: dict[str, Any]) -> tuple[int, int]:
    """Those read from a cache, and those spent on reasoning."""
    usage = _object(body["usage"])
    cached = _object(usage.get("prompt_tokens_details")).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return _count(cached), _count(_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))


def one_line(value: Any) -> bytes:
    """JSON that stays one line for a reader that splits at Unicode's line breaks too, as Python's text does."""
    line = json.encode(value)
    if line.isascii():
        return line
    return (
        line.replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029").replace(b"\xc2\x85", rb"\u0085")
    )


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**31 else 0
