"""Which of the loops that a role cannot do without are stuck in a step."""

import contextlib
import math
import time
from collections.abc import Hashable, Iterator

from llmspool.settings import Settings

# A step may wait out this many database timeouts before it gives up.
TIMEOUTS_IN_A_STEP = 6

_longest_step_seconds = math.inf
_steps: dict[Hashable, tuple[str, float]] = {}


def configure(settings: Settings) -> None:
    global _longest_step_seconds
    _longest_step_seconds = max(settings.stuck_seconds, settings.database_timeout_seconds * TIMEOUTS_IN_A_STEP)


@contextlib.contextmanager
def watched(name: str, runner: Hashable) -> Iterator[None]:
    """For one step of the asyncio task or thread `runner`."""
    _steps[runner] = name, time.monotonic()
    try:
        yield
    finally:
        del _steps[runner]


@contextlib.contextmanager
def excused(runner: Hashable) -> Iterator[None]:
    """For a part of a step that waits for as long as Kafka does not answer."""
    name, _ = _steps.pop(runner, ("", 0))
    try:
        yield
    finally:
        if name:
            _steps[runner] = name, time.monotonic()


def still_trying(runner: Hashable) -> None:
    """A step that waits out an outage is not stuck, and a restart would lose the answers that it holds."""
    if step := _steps.get(runner):
        _steps[runner] = step[0], time.monotonic()


def stuck_steps() -> list[str]:
    began_before = time.monotonic() - _longest_step_seconds
    return sorted({name for name, began in _steps.copy().values() if began < began_before})
