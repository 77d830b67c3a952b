"""What a provider's headers and error messages say about its limits."""

import re
import time
from datetime import datetime

from worker.http import MAX_RETRY_AFTER_SECONDS
from worker.http_connection import RawHeaders

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|s|m|h)")
_IN_WORDS = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|s|m(?!illi)|h))+)", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+s)")


def limits_per_minute(headers: RawHeaders) -> tuple[int | None, int | None]:
    """Of requests, and of tokens."""
    requests = headers.get(b"x-ratelimit-limit-requests") or headers.get(b"anthropic-ratelimit-requests-limit")
    tokens = headers.get(b"x-ratelimit-limit-tokens") or headers.get(b"anthropic-ratelimit-tokens-limit")
    return _limit(requests), _limit(tokens)


def _limit(stated: bytes | None) -> int | None:
    # Azure sends -1 for a limit that it does not know.
    return int(stated) or None if stated and stated.isdigit() and len(stated) <= 12 else None


def hinted_wait(headers: RawHeaders, evidence: str) -> float:
    """For a 429 with no Retry-After. A reset says when the whole allowance is back, so it is the last resort."""
    if hint := _RETRY_DELAY.search(evidence) or _IN_WORDS.search(evidence):
        seconds = _duration(hint[1].lower())
    else:
        spent = (name for name, value in headers.items() if value == b"0" and b"ratelimit" in name)
        resets = (headers.get(name.replace(b"remaining", b"reset"), b"") for name in spent)
        seconds = max((_until(reset.decode("latin-1")) for reset in resets), default=0)
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _duration(text: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in _SPAN.findall(text))


def _until(reset: str) -> float:
    """A duration such as 6m0s, seconds, a Unix time in seconds or milliseconds, or an RFC 3339 instant."""
    if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", reset):
        number = float(reset)
        return number if number < 1e9 else (number if number < 1e12 else number / 1000) - time.time()
    try:
        return datetime.fromisoformat(reset).timestamp() - time.time()
    except (ValueError, OverflowError):
        return _duration(reset)
