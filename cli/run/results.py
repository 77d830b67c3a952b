"""Reads a line of a batch's output or error file."""

import json
from typing import Any

from cli.run.server import Json


def state_of(result: Json) -> str:
    if (result.get("error") or {}).get("code") == "batch_cancelled":
        return "cancelled"
    return "failed" if error_of(result) else "answered"


def error_of(result: Json) -> str | None:
    body = _body(result)
    if error := result.get("error") or body.get("error"):
        return str(error.get("message") or error.get("code"))
    if (status := result["response"]["status_code"]) != 200:
        return f"HTTP {status}"
    if refusal := _message(result).get("refusal"):
        return f"The model refused: {refusal}"
    if answer_of(result) is None:
        return "The model's answer is empty" + (": raise --max-tokens." if is_cut_short(result) else ".")
    return None


def answer_of(result: Json) -> Any:
    if _body(result).get("object") == "list":
        vectors = [each.get("embedding") for each in _body(result)["data"]]
        return vectors[0] if len(vectors) == 1 else vectors
    return _message(result).get("content") or _message(result).get("tool_calls") or None


def json_answer_of(result: Json) -> Any:
    """The server has checked it against the schema, unless it is a tool call or an embedding."""
    try:
        return json.loads(answer_of(result))
    except (TypeError, ValueError):
        return answer_of(result)


def is_cut_short(result: Json) -> bool:
    return _choice(result).get("finish_reason") == "length"


def usage_of(result: Json) -> tuple[int, int]:
    usage = _body(result).get("usage") or {}
    return usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0


def _body(result: Json) -> Json:
    return (result.get("response") or {}).get("body") or {}


def _choice(result: Json) -> Json:
    choice: Json = (_body(result).get("choices") or [{}])[0]
    return choice


def _message(result: Json) -> Json:
    return _choice(result).get("message") or {}
