"""OpenAI's chat completions, which most model servers speak."""

from typing import Any

import httpx

from worker.providers.completion import Completion, Usage, as_count, as_object, as_objects, as_text, text_of
from worker.providers.quirks import Quirks


class ChatCompletions:
    def __init__(self, quirks: Quirks) -> None:
        self._quirks = quirks

    def url(self, base: httpx.URL) -> httpx.URL:
        return base.copy_with(path=f"{base.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions")

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: dict[str, Any], cap: int | None) -> dict[str, Any]:
        """May change `request` and its messages. Raises ValueError if the provider cannot be sent it."""
        if not self._quirks.developer_role:
            for message in request["messages"]:
                if message["role"] == "developer":
                    message["role"] = "system"
        if cap is not None:
            request[self._quirks.cap_field] = cap
        return request

    def usage(self, usage: dict[str, Any]) -> Usage:
        prompt, output = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
        total = as_count(usage.get("total_tokens"))
        if prompt is not None and total is not None and total >= prompt:
            output = max(output or 0, total - prompt)  # Gemini counts thinking only in the total.
        details = as_object(usage.get("prompt_tokens_details"))
        read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        return Usage(prompt, output, as_count(read) or 0, as_count(details.get("cache_write_tokens")) or 0)

    def completion(self, response: dict[str, Any]) -> Completion | None:
        if not (choices := as_objects(response.get("choices"))):
            return None
        message, finish = as_object(choices[0].get("message")), as_text(choices[0].get("finish_reason"))
        if choices[0].get("error"):
            finish = "error"
        if not (message or finish):
            return None
        calls = as_objects(message.get("tool_calls"))
        if not calls and (function := as_object(message.get("function_call"))):
            calls = [{"type": "function", "function": function}]
        return Completion(text_of(message.get("content")), finish, as_text(message.get("refusal")), calls)


class AzureChatCompletions(ChatCompletions):
    def url(self, base: httpx.URL) -> httpx.URL:
        if base.path.rstrip("/") in ("", "/openai"):
            base = base.copy_with(path="/openai/v1")
        elif "/openai/deployments/" in base.path and "api-version" not in base.params:
            raise ValueError("a deployment's URL needs ?api-version=")
        return super().url(base)

    def headers(self, key: str | None) -> dict[str, str]:
        if key is None or (key.startswith("eyJ") and key.count(".") == 2):  # An Entra token is a JWT.
            return super().headers(key)
        return {"api-key": key}
