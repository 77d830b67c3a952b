"""Stages one cause after another, and checks what the diagnosis makes of each."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from cli.drill.cause_stage import Stage
from cli.drill.causes import CAUSES, Cause
from cli.stack.errors import StackError
from llmspool.diagnosis.findings import Finding

PATIENCE_SECONDS = 60
HEALTHY_SECONDS = 20
LOOKS_IN_A_ROW = 3
LOOK_SECONDS = 0.5


@dataclass
class Verdict:
    staged: str
    passed: bool
    seconds: float  # Until it was first named.
    first: Finding | None
    said_before: list[str]  # The other causes that were ranked first on the way.


def run_causes(stage: Stage, names: Sequence[str], patience: float) -> Generator[Verdict, None, None]:
    with stage.running():
        for name in names:
            _until_nothing_is_found(stage, patience)
            cause = CAUSES[name]
            with cause.staged(stage):
                yield _until_named(stage, name, cause, patience) if cause.expected else _while_healthy(stage, name)
            stage.erase_tasks()
        _until_nothing_is_found(stage, patience)


def _looks(stage: Stage, seconds: float) -> Iterator[tuple[float, Finding | None]]:
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        first = next(iter(stage.diagnose().findings), None)
        yield round(time.monotonic() - began, 1), first
        time.sleep(LOOK_SECONDS)


def _until_named(stage: Stage, name: str, cause: Cause, patience: float) -> Verdict:
    right, wrong, first = list[float](), list[str](), None
    for seconds, first in _looks(stage, patience):
        if first and (first.cause, first.model) == (cause.expected, cause.model):
            right.append(seconds)
            if len(right) == LOOKS_IN_A_ROW:
                return Verdict(name, True, right[0], first, wrong)
        else:
            right.clear()
            wrong += [first.cause] if first and first.cause not in wrong else []
    return Verdict(name, False, patience, first, wrong)


def _while_healthy(stage: Stage, name: str) -> Verdict:
    for seconds, first in _looks(stage, HEALTHY_SECONDS):
        if first:
            return Verdict(name, False, seconds, first, [])
    if not any(model.answers_per_second > 10 for model in stage.diagnose().evidence.models):
        raise StackError("the healthy stack was not busy")
    return Verdict(name, True, HEALTHY_SECONDS, None, [])


def _until_nothing_is_found(stage: Stage, patience: float) -> None:
    left = None
    for _, left in _looks(stage, patience):
        if left is None:
            return
    raise StackError(f"with nothing staged, the diagnosis still says: {left and left.summary}")
