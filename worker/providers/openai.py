"""OpenAI's chat completions, which most model servers speak."""

from typing import Any

import httpx
from pydantic_core import from_json, to_json

from llmspool.settings import ModelSettings
from worker.http import JSON_HEADERS
from worker.providers.errors import CallError

# Some of their models reject max_tokens; other providers ignore max_completion_tokens.
_COMPLETION_TOKENS_HOSTS = ("api.openai.com", ".openai.azure.com")
_FAILED_FINISHES = {
    "content_filter": "content_filtered",
    "sensitive": "content_filtered",
    "model_context_window_exceeded": "context_length",
    **dict.fromkeys(["error", "abort", "aborted", "network_error", "insufficient_system_resource"], "provider_error"),
}


class OpenAiChat:
    def __init__(self, model: ModelSettings, key: str | None) -> None:
        self._model = model
        base = httpx.URL(model.base_url)
        self._cap_field = model.max_tokens_field or (
            "max_completion_tokens" if base.host.endswith(_COMPLETION_TOKENS_HOSTS) else "max_tokens"
        )
        self.key = key
        self.url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        self.headers = JSON_HEADERS | ({"authorization": f"Bearer {key}"} if key else {})

    def request(self, stored: bytes) -> bytes:
        request = from_json(stored)
        cap = request.pop("max_tokens", self._model.max_tokens)
        request = request.pop("params", {}) | request | {"model": self._model.name}
        if cap is not None:
            request[self._cap_field] = cap
        return to_json(request)

    def usage(self, response: Any) -> tuple[int | None, int | None]:
        usage = response.get("usage") if isinstance(response, dict) else None
        if not isinstance(usage, dict):
            return None, None
        return _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))

    def result(self, response: Any) -> dict[str, Any]:
        """Raises CallError unless the response holds a usable answer."""
        try:
            choice = response["choices"][0]
            message, finish = choice["message"], _text(choice.get("finish_reason"))
            content, refusal, tool_calls = (
                message.get("content"),
                message.get("refusal"),
                message.get("tool_calls"),
            )
        except (KeyError, IndexError, TypeError, AttributeError):
            raise CallError("provider_error", "The response is not a chat completion.") from None
        if isinstance(content, list):
            content = "".join(_text(part.get("text")) or "" for part in content if isinstance(part, dict))
        text = _text(content)
        if finish in _FAILED_FINISHES:
            raise CallError(_FAILED_FINISHES[finish], f"The model stopped with finish reason {finish}.")
        if not ((text and not text.isspace()) or refusal or tool_calls):
            if finish == "length":
                raise CallError("invalid_output", "The token cap was used up before any answer.", final=True)
            raise CallError("invalid_output", "The answer is empty.")
        result = {"text": text, "json": None, "finish_reason": finish, "model": _text(response.get("model"))}
        result["model"] = result["model"] or self._model.name
        return result | {name: value for name, value in (("refusal", refusal), ("tool_calls", tool_calls)) if value}


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None
