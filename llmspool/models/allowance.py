"""How much a model, or a tenant on a model, may use right now."""

from typing import NamedTuple

from pydantic import BaseModel

from llmspool.settings.limits import RateLimits

# Calls are spread evenly, a little under the limit, because providers count over windows of their own.
HEADROOM = 0.98
BURST_SECONDS = 0.5


class Wait(NamedTuple):
    reason: str
    until: float | None


class Demand(NamedTuple):
    tokens: float
    cost: float  # At worst.


class Funds(NamedTuple):
    cap: float
    spent: float
    reserved: float  # By the calls in progress.
    renews_at: float


class Buckets(BaseModel):
    """What has been used and has not yet drained away. Empty is fully rested."""

    requests: float = 0
    tokens: float = 0
    at: float = 0


class Allowance:
    """Takes from the buckets that it is given."""

    def __init__(self, limits: RateLimits, buckets: Buckets, running: int, funds: Funds | None, now: float) -> None:
        self._buckets = buckets
        self._now = now
        self._request_rate = (limits.requests_per_minute or 0) * HEADROOM / 60
        self._token_rate = (limits.tokens_per_minute or 0) * HEADROOM / 60
        self._slots = limits.concurrency - running if limits.concurrency else float("inf")
        self.funds = funds
        elapsed, buckets.at = max(now - buckets.at, 0), now
        buckets.requests = max(buckets.requests - elapsed * self._request_rate, 0) if self._request_rate else 0
        buckets.tokens = max(buckets.tokens - elapsed * self._token_rate, 0) if self._token_rate else 0

    def refuses(self, demand: Demand) -> Wait | None:
        """One call may overdraw a bucket, so that none is too large for it. The next then waits the longer."""
        funds = self.funds
        if funds and funds.spent + funds.reserved + demand.cost > funds.cap:
            return Wait("spending_cap", funds.renews_at if funds.spent + demand.cost > funds.cap else None)
        if self._slots < 1:
            return Wait("capacity", None)
        levels = ((self._buckets.requests, self._request_rate), (self._buckets.tokens, self._token_rate))
        seconds = max(level / rate - BURST_SECONDS if rate else 0 for level, rate in levels)
        return Wait("rate_limit", self._now + seconds) if seconds > 0 else None

    def take(self, demand: Demand, times: int = 1) -> None:
        self._slots -= times
        self._buckets.requests += times
        self._buckets.tokens += times * demand.tokens
        if self.funds:
            self.funds = self.funds._replace(reserved=self.funds.reserved + times * demand.cost)
