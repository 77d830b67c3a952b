"""Gathers what this worker's calls show about a model's limits, to tell its gate."""

import time
from collections import Counter
from typing import NamedTuple

from llmspool.jobs.outcomes import Claim
from llmspool.models.pace import Throttle
from llmspool.models.passage import News, Passage
from llmspool.tasks.kind import TaskDetails
from worker.providers.reading import Reading


class _Reservation(NamedTuple):
    input: int
    output_cap: int
    tokens: float


class Meter:
    def __init__(self) -> None:
        self.news = News()
        self._stated: tuple[int | None, int | None] = (None, None)
        self._reservations: dict[tuple[str, int], _Reservation] = {}
        self._successes: Counter[int] = Counter()  # By second.

    def take_news(self) -> News:
        news, self.news = self.news, News()
        now = time.monotonic()
        self._successes = Counter({second: n for second, n in self._successes.items() if second > now - 60})
        news.recent_successes = self._successes.total()
        return news

    def admitted(self, passage: Passage) -> None:
        self._stated = (passage.state.stated_requests, passage.state.stated_tokens)
        for claim in passage.claims if passage.limited else ():
            task: TaskDetails = claim.details
            tokens = task.input_estimate + task.output_cap * passage.state.cap_used
            self._reservations[claim.id, claim.dispatch] = _Reservation(task.input_estimate, task.output_cap, tokens)

    def answered(self, claim: Claim, reading: Reading) -> None:
        self._successes[int(time.monotonic())] += 1
        stated = (reading.requests_per_minute or self._stated[0], reading.tokens_per_minute or self._stated[1])
        if stated != self._stated:
            self.news.stated_limits = self._stated = stated
        reserved = self._reservations.get((claim.id, claim.dispatch))
        if reserved and reading.metered_tokens is not None:
            self.news.token_corrections[claim.tenant] += round(reading.metered_tokens - reserved.tokens)
            self.news.output_caps += reserved.output_cap
            self.news.output_metered += reading.metered_tokens - reserved.input

    def throttled(self, throttle: Throttle) -> None:
        self.news.throttles.append(throttle)

    def probed(self) -> None:
        self.news.probes += 1

    def settled(self, claim: Claim) -> None:
        if self._reservations.pop((claim.id, claim.dispatch), None):
            self.news.calls_ended += 1
