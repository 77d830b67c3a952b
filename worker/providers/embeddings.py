"""OpenAI's embeddings. The vectors stay in the provider's response, and are not copied into the task's result."""

from typing import Any

import httpx

from llmspool.json_input import check_value_count
from llmspool.refusals import TooLarge
from worker.providers.completion import as_objects
from worker.providers.reading import Blame, CallError


def embeddings_url(chat_url: httpx.URL) -> httpx.URL | None:
    """None for an API that has no embeddings."""
    base, found, _ = chat_url.path.rpartition("/chat/completions")
    return chat_url.copy_with(path=f"{base}/embeddings") if found else None


def embeddings_result(response: dict[str, Any], body: bytes) -> dict[str, Any] | CallError:
    vectors = as_objects(response.get("data"))
    if vectors and all(each.get("embedding") for each in vectors):
        return {"text": None, "json": None, "finish_reason": None}
    try:
        check_value_count(body)
    except TooLarge:
        message = "The response holds too many numbers. Ask for encoding_format base64, or send fewer inputs."
        return CallError(Blame.REQUEST, "invalid_output", message)
    return CallError(Blame.OUTAGE, "provider_error", "The response holds no embeddings.")
