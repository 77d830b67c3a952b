"""Anthropic's own Messages API."""

from typing import Any

import httpx
from pydantic_core import to_json

from worker.providers.anthropic_requests import translate
from worker.providers.chat_completions import ChatCompletions
from worker.providers.completion import Completion, Usage, as_count, as_object, as_objects, as_text, text_of

VERSION = "2026-10-21"
# The API requires a cap.
DEFAULT_CAP = 4096
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}


class AnthropicMessages(ChatCompletions):
    def url(self, base: httpx.URL) -> httpx.URL:
        return base.copy_with(path=f"{base.path.rstrip('/').removesuffix('/messages').removesuffix('/v1')}/v1/messages")

    def headers(self, key: str | None) -> dict[str, str]:
        return super().headers(key) | {"anthropic-version": VERSION}

    def body(self, request: dict[str, Any], cap: int | None) -> dict[str, Any]:
        try:
            return translate(request) | {"max_tokens": cap or DEFAULT_CAP}
        except (LookupError, TypeError, AttributeError):
            raise ValueError("a message, tool or parameter is not in OpenAI's form") from None

    def usage(self, usage: dict[str, Any]) -> Usage:
        fresh = as_count(usage.get("input_tokens"))
        read = as_count(usage.get("cache_read_input_tokens")) or 0
        written = as_count(usage.get("cache_creation_input_tokens")) or 0
        total = None if fresh is None else as_count(fresh + read + written)
        return Usage(total, as_count(usage.get("output_tokens")), read, written)

    def completion(self, response: dict[str, Any]) -> Completion | None:
        if not isinstance(content := response.get("content"), list):
            return None
        stop, refusal = as_text(response.get("stop_reason")), None
        if stop == "refusal":
            refusal = as_text(as_object(response.get("stop_details")).get("explanation")) or "The model declined."
        calls = [_tool_call(block) for block in as_objects(content) if block.get("type") == "tool_use"]
        return Completion(text_of(content), stop and _FINISH_REASONS.get(stop, stop), refusal, calls)


def _tool_call(block: dict[str, Any]) -> dict[str, Any]:
    function = {"name": block.get("name"), "arguments": to_json(block.get("input", {})).decode()}
    return {"id": block.get("id"), "type": "function", "function": function}
