"""Finds a provider's rate limit from its 429s.

At each 429 the provider's own bucket is empty. So the calls that it accepted between two rounds of 429s,
over the time between them, are its rate, or less if it had room to spare in between.
"""

from typing import NamedTuple, Self

from pydantic import BaseModel

SLOWEST = 1 / 60
BACK_OFF = 0.94
LONGEST_COOLDOWN_SECONDS = 120
FORGET_AFTER_SECONDS = 300


class Throttle(NamedTuple):
    claimed_at: float
    retry_after: float
    # A probe's, or not its task's first: it cools the model down, but may say more of the call than of the rate.
    says_little: bool = False


class Pace(BaseModel):
    rate: float = SLOWEST  # Calls a second, as of the cooldown's end.
    searching: bool = False  # No good estimate yet, so the rate doubles each second.
    throttled_at: float = 0
    cool_until: float = 0
    accepted: int = 0  # Since `throttled_at`.
    fruitless_rounds: int = 0

    @classmethod
    def first(cls, throttle: Throttle, now: float, known_per_minute: int | None, recent_successes: int) -> Self:
        if known_per_minute:
            pace = cls(rate=known_per_minute / 60 * BACK_OFF)
        else:  # A minute is the longest window that providers count over.
            pace = cls(rate=max(recent_successes / 60, 1), searching=True)
        pace._cool(throttle, now)
        return pace

    def current(self, now: float) -> float:
        """Creeps up after a round, and ever faster as no other follows: the limit may have been raised."""
        calm = max(now - self.cool_until, 0)
        if self.searching:
            return self.rate * 2 ** min(calm, 20)
        return self.rate * (1 + 0.005 * calm) * 2 ** min(max(calm - 30, 0) / 10, 20)

    def forgotten(self, now: float) -> bool:
        return now - self.cool_until > FORGET_AFTER_SECONDS

    def note(self, throttle: Throttle, now: float) -> None:
        if throttle.claimed_at <= self.throttled_at:  # Sent before the last round was known, and part of it.
            self.accepted -= self.accepted > 0
            return
        if throttle.says_little:
            self.accepted -= self.accepted > 0
            self.fruitless_rounds = 0 if self.accepted else self.fruitless_rounds + 1
            self.cool_until = max(self.cool_until, now + self._cooldown(throttle))
            return
        accepted, tried = self.accepted - 1, self.current(now)
        if accepted > 0:
            measured = accepted / (now - self.throttled_at)
            # With little demand, or a long search, the measure says little; then go down by halves.
            ceiling = tried if self.searching else min(tried, max(self.rate * 1.5, measured))
            self.rate = max(min(ceiling, max(measured, ceiling / 2)) * BACK_OFF, SLOWEST)
            self.searching, self.fruitless_rounds = False, 0
        else:
            self.fruitless_rounds += 1
        self._cool(throttle, now)

    def _cool(self, throttle: Throttle, now: float) -> None:
        self.throttled_at, self.accepted = now, 0
        self.cool_until = now + self._cooldown(throttle)

    def _cooldown(self, throttle: Throttle) -> float:
        unasked: float = 2 ** min(self.fruitless_rounds, 4) / 2
        return min(throttle.retry_after or unasked, LONGEST_COOLDOWN_SECONDS)
