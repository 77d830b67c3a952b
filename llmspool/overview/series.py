"""The past in even steps, for the charts. `tenant=None` is everyone's."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from llmspool.db.database import Database
from llmspool.overview.history import CALLS, COARSE_SECONDS, FINE_SECONDS, step_of

LONGEST_WINDOW = 7 * 86_400
MOST_STEPS = 100  # So that steps under COARSE_SECONDS reach back less than KEEP_FINE_SECONDS.
STEPS = (FINE_SECONDS, 30, 60, COARSE_SECONDS, 900, 1800, 3600, 7200)


class Calls(BaseModel):
    succeeded: int = Field(description="Model calls that gave an answer.", examples=[1200])
    failed: int = Field(description="Calls that failed or were lost, whether or not they were retried.", examples=[3])
    cost: float = Field(description="Possibly billed calls included.", examples=[0.058])
    wait_seconds: float | None = Field(description="The mean time from a call being due to its start.", examples=[0.4])


class Point(Calls):
    at: datetime = Field(description="The start of the step. Calls count in the step in which they ended.")
    backlog: int | None = Field(description="The most unfinished tasks seen in it. Null if no relay was sampling.")


class History(BaseModel):
    at: datetime = Field(description="The present, by the database's clock.")
    step_seconds: int = Field(examples=[10])
    totals: Calls
    series: list[Point] = Field(
        description="Oldest first. The last step is not over yet; its backlog is the present one."
    )


class Sampled(NamedTuple):
    """The samples of one step. Idle means that nobody had a backlog."""

    step: float
    peak: int
    began_idle: bool
    ended_idle: bool


async def read_history(db: Database, tenant: str | None, window: int, backlog_now: int, still_idle: bool) -> History:
    """`still_idle` is whether an idle stretch that the last sample began can be taken to last until now."""
    step = next(each for each in STEPS if window <= each * MOST_STEPS)
    backlog = "coalesce((by_tenant -> %(tenant)s)::bigint, 0)" if tenant else "total"
    async with db.transaction() as tx:
        [(now,)] = await tx.fetch("SELECT now()")
        last = int(now.timestamp()) // step * step
        steps = range(last - math.ceil(window / step) * step, last + 1, step)
        values = {"tenant": tenant, "since": steps[0]}
        counted = await tx.fetch(
            f"""
            SELECT {step_of("at", step)}, {", ".join(f"sum({each})::float8" for each in CALLS.amounts)}
            FROM {CALLS.table} WHERE at >= to_timestamp(%(since)s) AND tenant = coalesce(%(tenant)s, tenant) GROUP BY 1
            """,
            values,
        )
        sampled = await tx.fetch(
            f"""
            SELECT {step_of("at", step)}, max({backlog}),
                min(at) = min(at) FILTER (WHERE total = 0), max(at) = max(at) FILTER (WHERE total = 0)
            FROM llmspool.backlog_samples WHERE at >= coalesce(
                (SELECT max(at) FROM llmspool.backlog_samples WHERE at < to_timestamp(%(since)s)), '-infinity'
            )
            GROUP BY 1 ORDER BY 1
            """,
            values,
        )
    amounts, nothing = {at: row for at, *row in counted}, [0] * len(CALLS.amounts)
    backlogs = [*backlogs_in(steps[:-1], list(map(Sampled._make, sampled)), still_idle), backlog_now]
    return History(
        at=now,
        step_seconds=step,
        totals=Calls(**_calls(*map(sum, zip(nothing, *amounts.values(), strict=True)))),
        series=[
            Point(at=datetime.fromtimestamp(at, UTC), backlog=backlog, **_calls(*amounts.get(at, nothing)))
            for at, backlog in zip(steps, backlogs, strict=True)
        ],
    )


def _calls(succeeded: float, failed: float, cost: float, waits: float, seconds: float) -> dict[str, Any]:
    wait = round(seconds / waits, 4) if waits else None
    return {"succeeded": succeeded, "failed": failed, "cost": round(cost, 9), "wait_seconds": wait}


def backlogs_in(steps: Sequence[int], samples: Sequence[Sampled], still_idle: bool) -> list[int | None]:
    """A step with no sample is 0 between two idle ones, and otherwise unknown."""

    def backlog(step: int) -> int | None:
        before = next((each for each in reversed(samples) if each.step <= step), None)
        if before is None or before.step == step:
            return before and before.peak
        stayed_idle = next((each.began_idle for each in samples if each.step > step), still_idle)
        return 0 if before.ended_idle and stayed_idle else None

    return list(map(backlog, steps))
