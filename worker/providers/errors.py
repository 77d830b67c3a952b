"""Sorts providers' errors into types that mean the same for all."""

import re
from typing import Any

MAX_MESSAGE_LENGTH = 1000
# The same request would fail the same way.
FINAL_TYPES = frozenset({"invalid_request", "context_length", "content_filtered"})

_CONTEXT_LENGTH = re.compile(
    r"context[_ ](length|window|size)|prompt is too long|input is too long|too many tokens|^1261 ",
    re.IGNORECASE,
)
_CONTENT_FILTERED = re.compile(
    r"content_filter|content_policy|ResponsibleAIPolicyViolation|data_?inspection_?failed|moderation|^1301 ",
    re.IGNORECASE,
)
# Some providers say with a 400 that the key or the account is at fault.
_ACCOUNT = re.compile(r"Arrearage|credit balance|API[_ ]key", re.IGNORECASE)


class CallError(Exception):
    def __init__(self, error_type: str, message: str, *, final: bool | None = None) -> None:
        super().__init__(message)
        self.type = error_type
        self.final = error_type in FINAL_TYPES if final is None else final


def sort_error(status: int, document: Any, raw: bytes) -> CallError:
    """`document` is the body if that is JSON."""
    if isinstance(document, list) and document:  # Gemini wraps its error in a list.
        document = document[0]
    error = document.get("error", document) if isinstance(document, dict) else None
    if not isinstance(error, dict):
        error = {"message": error if isinstance(error, str) else raw[:MAX_MESSAGE_LENGTH].decode(errors="replace")}
    message = str(error.get("message") or error.get("detail") or "").strip()[:MAX_MESSAGE_LENGTH]
    code = error.get("code")
    if status == 200 and type(code) is int and 400 <= code < 600:  # OpenRouter's errors after it has begun.
        status = code
    evidence = f"{code} {error.get('type')} {error.get('innererror')} {message}"
    return CallError(_error_type(status, message, evidence), f"HTTP {status}: {message}".removesuffix(": "))


def _error_type(status: int, message: str, evidence: str) -> str:
    if status == 429 and message.startswith("Request too large"):  # It alone exceeds the whole limit.
        return "invalid_request"
    if status in (400, 403, 422) and _CONTENT_FILTERED.search(evidence):
        return "content_filtered"
    if status in (400, 413, 422):
        if _CONTEXT_LENGTH.search(evidence):
            return "context_length"
        return "provider_error" if _ACCOUNT.search(evidence) else "invalid_request"
    return "timeout" if status in (408, 504) else "provider_error"
