"""When to try again."""

import random
from collections.abc import Sequence

from llmspool.settings import Settings
from llmspool.settings.limits import LaneSettings

MINUTE, HOUR = 60, 3600
# About three days in all, so that a receiver that breaks on a Friday can be mended on the Monday.
WEBHOOK_GAPS = (5, MINUTE, 5 * MINUTE, 30 * MINUTE, *(hours * HOUR for hours in (2, 5, 10, 14, 20, 24)))


def model_gaps(settings: Settings, lane: str, max_attempts: int | None) -> list[float]:
    """The task's own limit comes first, then its lane's policy, then the service's."""
    policy = settings.lanes.get(lane) or LaneSettings()
    base = policy.retry_base_seconds or settings.retry_base_seconds
    longest = policy.retry_max_seconds or settings.retry_max_seconds
    return [
        min(base * 2**n, longest) for n in range((max_attempts or policy.max_attempts or settings.max_attempts) - 1)
    ]


def next_delay(gaps: Sequence[float], earlier_failures: int, asked: float) -> float | None:
    """None once the gaps are used up. Jitter keeps jobs that failed together from coming back together."""
    if earlier_failures >= len(gaps):
        return None
    return max(gaps[earlier_failures] * random.uniform(0.75, 1.25), asked * random.uniform(1, 1.05))
