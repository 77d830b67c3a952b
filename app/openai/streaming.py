"""A finished chat completion, as the events that would have streamed it."""

from collections.abc import Iterator
from typing import Any

from llmspool.batches.answers import Answer, one_line

KEEP_ALIVE = b": keep-alive\n\n"


def events_for(answer: Answer, *, with_usage: bool) -> bytes:
    status, body = answer
    chunks = _chunks(body, with_usage) if status == 200 else [body]
    return b"".join(b"data: %b\n\n" % one_line(chunk) for chunk in chunks) + b"data: [DONE]\n\n"


def _chunks(completion: dict[str, Any], with_usage: bool) -> Iterator[dict[str, Any]]:
    [choice] = completion["choices"]
    head = {name: value for name, value in completion.items() if name not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    delta = {name: value for name, value in choice["message"].items() if value is not None and name != "role"}
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    step = {"index": 0, "delta": {}, "logprobs": None, "finish_reason": None}
    yield head | {"choices": [step | {"delta": {"role": "assistant"}}]}
    yield head | {"choices": [step | {"delta": delta, "logprobs": choice["logprobs"]}]}
    yield head | {"choices": [step | {"finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield head | {"choices": [], "usage": completion["usage"]}
