"""The gate's arithmetic, on a clock of the test's own."""

from collections import Counter

import pytest

from llmspool.models.allowance import Allowance, Buckets, Demand
from llmspool.models.gate import Candidate, decide
from llmspool.models.line import Line
from llmspool.models.pace import Pace, Throttle
from llmspool.settings.limits import RateLimits

SHARES = {"default": 9, "batch": 1}


def visit(worker, lane, line, buckets, limits, now):
    candidates = [Candidate(str(n), "tenant", lane, Demand(100, 0)) for n in range(16)]
    unlimited = Allowance(RateLimits(), Buckets(), 0, None, now)
    model = Allowance(limits, buckets, 0, None, now)
    return len(decide(worker, candidates, model, lambda _: unlimited, line, SHARES, now).admitted)


@pytest.mark.parametrize(
    ("limits", "per_minute"),
    [
        (RateLimits(requests_per_minute=60), 60),
        (RateLimits(requests_per_minute=6000), 6000),
        (RateLimits(tokens_per_minute=60_000), 600),
    ],
)
def test_workers_together_use_a_limit_without_passing_it_and_lanes_get_their_shares(limits, per_minute):
    line, buckets, served = Line(), Buckets(), Counter()
    for tick in range(600):
        for offset, (worker, lane) in enumerate((("a", "batch"), ("b", "default"), ("c", "default"))):
            served[worker] += visit(worker, lane, line, buckets, limits, 1000 + tick / 10 + offset / 100)
    assert 0.95 * per_minute <= served.total() <= per_minute
    assert served["a"] / served.total() == pytest.approx(0.1, abs=0.03)
    assert served["b"] == pytest.approx(served["c"], rel=0.1)


def test_a_worker_that_stops_coming_loses_its_place():
    line, buckets, limits = Line(), Buckets(), RateLimits(concurrency=1)
    visit("gone", "default", line, buckets, limits, 1000)
    assert [visit("here", "batch", line, buckets, limits, now) for now in (1000.1, 1001)] == [0, 1]


@pytest.mark.parametrize("burst_seconds", [1, 10, 60])
@pytest.mark.parametrize("true_rate", [2, 50, 1000])
def test_an_unstated_limit_is_found_from_429s(true_rate, burst_seconds):
    """The provider is a token bucket that asks for a second's rest when it is empty."""
    level, pace, credit, counts = true_rate * burst_seconds, None, 0, Counter()
    for tick in range(300 * 50):
        now, level = 1000 + tick / 50, min(level + true_rate / 50, true_rate * burst_seconds)
        if pace and now < pace.cool_until:
            continue
        credit += pace.current(now) / 50 if pace else 100
        sent, credit = int(credit), credit % 1
        accepted = min(sent, int(level))
        level -= accepted
        counts.update({"accepted": accepted, "refused": sent - accepted} if tick >= 60 * 50 else {})
        if pace:
            pace.accepted += sent
        for _ in range(sent - accepted):
            if pace:
                pace.note(Throttle(now - 0.001, 1), now)
            else:
                pace = Pace.first(Throttle(now - 0.001, 1), now, None, int(true_rate * burst_seconds))
    assert counts["accepted"] >= 0.85 * true_rate * 240
    assert counts["refused"] < 0.05 * counts.total()
