"""Traces."""

import re

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def traceparent_for_task(given: bytes | str | None) -> str | None:
    """What to store with a task, given the `traceparent` header that it came with."""
    text = given.decode("latin-1") if isinstance(given, bytes) else given
    return text if text and _TRACEPARENT.fullmatch(text) else None
