"""The one loop runner, and the one way to wait out a database outage."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import psycopg
from confluent_kafka import KafkaException

from llmspool.runtime.liveness import still_trying, watched
from llmspool.telemetry import log
from llmspool.telemetry.metrics import OTHER, STEP_FAILURES

Result = TypeVar("Result")

PAUSE_AFTER_ERROR = 0.5
# What an outage looks like. After a failover, an old connection finds its server read-only.
DATABASE_AWAY = (
    psycopg.OperationalError,
    psycopg.errors.ReadOnlySqlTransaction,
    psycopg.errors.IdleInTransactionSessionTimeout,
)


class Loop:
    """Repeats `step`, which returns the seconds to rest, or None for `interval`. `wake` ends a rest early.

    Steps start at least `pace` seconds apart unless one asks for no rest. An idle loop therefore reacts at
    once, and a busy one works in fewer, larger batches.

    The role's liveness fails while a `vital` loop is stuck, so every wait in its step must be short and bounded.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], Awaitable[float | None]],
        *,
        interval: float,
        pace: float = 0,
        vital: bool = False,
    ) -> None:
        self._name = name
        self._step = step
        self._interval = interval
        self._pace = pace
        self._vital = vital
        self._woken = asyncio.Event()

    def wake(self, _reason: object = None) -> None:
        self._woken.set()

    async def run(self) -> None:
        complaints = _Complaints(self._name)
        while True:
            self._woken.clear()
            started = time.monotonic()
            try:
                with watched(self._name, asyncio.current_task()) if self._vital else contextlib.nullcontext():
                    rest = await self._step()
            except Exception as error:
                complaints.failed(error)
                await asyncio.sleep(PAUSE_AFTER_ERROR)
                continue
            complaints.worked()
            if rest == 0:
                await asyncio.sleep(0)
                continue
            alarm = asyncio.get_running_loop().call_later(
                self._interval if rest is None else min(rest, self._interval), self.wake
            )
            await self._woken.wait()
            alarm.cancel()
            if (early := started + self._pace - time.monotonic()) > 0:
                await asyncio.sleep(early)


async def until_database_answers(name: str, action: Callable[[], Awaitable[Result]]) -> Result:
    """`action` must be safe to repeat: a commit can succeed and its reply be lost."""
    complaints = _Complaints(name)
    while True:
        try:
            result = await action()
        except DATABASE_AWAY as error:
            still_trying(asyncio.current_task())
            complaints.failed(error)
            await asyncio.sleep(PAUSE_AFTER_ERROR)
        else:
            complaints.worked()
            return result


@contextlib.asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Runs `work` for the length of the block. If any of it crashes, so does the block."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in work]
        yield
        for task in tasks:
            task.cancel()


class _Complaints:
    """Logs a lasting failure every ten seconds rather than at every try, and then its end."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._logged_at: float | None = None

    def failed(self, error: Exception) -> None:
        away = "postgresql" if isinstance(error, DATABASE_AWAY) else isinstance(error, KafkaException) and "kafka"
        STEP_FAILURES.values[(away or OTHER,)] += 1
        if self._logged_at is None or time.monotonic() - self._logged_at > 10:
            self._logged_at = time.monotonic()
            log.error("step failed", step=self._name, **log.describe(error))

    def worked(self) -> None:
        if self._logged_at is not None:
            self._logged_at = None
            log.info("step recovered", step=self._name)
