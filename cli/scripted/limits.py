"""Enforces a provider's limits, as token buckets that answer 429 when empty."""

import math
import time
from typing import Any


class Bucket:
    def __init__(self, per_minute: float, burst_seconds: float) -> None:
        self.per_minute = per_minute
        self._size = self._level = max(per_minute / 60 * burst_seconds, 1)
        self._at = time.monotonic()

    def seconds_until(self, amount: float) -> float:
        now = time.monotonic()
        self._level, self._at = min(self._level + (now - self._at) * self.per_minute / 60, self._size), now
        return max(amount - self._level, 0) * 60 / self.per_minute

    def take(self, amount: float) -> None:
        self._level -= amount


class Window(Bucket):
    """Starts afresh every `burst_seconds`, and gives nothing back in between."""

    def seconds_until(self, amount: float) -> float:
        length, now = self._size / self.per_minute * 60, time.monotonic()
        if now - self._at >= length:
            self._level, self._at = self._size, now - (now - self._at) % length
        return 0 if amount <= self._level else self._at + length - now


class Rule:
    """How every call to one model is treated, whatever its own script says."""

    def __init__(
        self,
        step: dict[str, Any] | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        burst_seconds: float = 2,
        state_limits: bool = False,
        fixed_window: bool = False,
    ) -> None:
        self._step = step or {}
        limits = {"requests": requests_per_minute, "tokens": tokens_per_minute}
        self._buckets = {
            unit: (Window if fixed_window else Bucket)(limit, burst_seconds) for unit, limit in limits.items() if limit
        }
        self._headers = {
            f"x-ratelimit-limit-{unit}": str(bucket.per_minute)
            for unit, bucket in self._buckets.items()
            if state_limits
        }

    def apply(self, step: dict[str, Any], tokens: int) -> dict[str, Any]:
        amounts = {"requests": 1, "tokens": tokens}
        if wait := max((each.seconds_until(amounts[unit]) for unit, each in self._buckets.items()), default=0):
            return {"status": 429, "headers": self._headers | {"retry-after": str(math.ceil(wait))}}
        for unit, bucket in self._buckets.items():
            bucket.take(amounts[unit])
        return step | self._step | ({"headers": self._headers} if self._headers else {})
