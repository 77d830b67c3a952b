"""What an adapter makes of a response, and helpers for JSON that may have any shape."""

from typing import Any

from msgspec import Struct


class Usage(Struct):
    input: int | None = None  # With what was read from the cache or written to it.
    output: int | None = None  # With reasoning.
    cache_read: int = 0
    cache_write: int = 0


class Completion(Struct):
    """In OpenAI's terms."""

    text: str | None
    finish_reason: str | None
    refusal: str | None
    tool_calls: list[dict[str, Any]]


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def as_count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None


def text_of(content: Any) -> str | None:
    """Content is text, or a list of parts."""
    if not isinstance(content, list):
        return as_text(content)
    texts = [as_text(part.get("text")) for part in as_objects(content) if part.get("type", "text") == "text"]
    return "".join(filter(None, texts)) or None


def without_thinking(text: str) -> str:
    """Servers with no reasoning parser leave the model's thoughts at the start of its answer."""
    text = text.strip()
    return text.partition("</think>")[2].lstrip() if text.startswith("<think>") else text
