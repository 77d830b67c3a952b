"""Tells a provider's failure from a task's own, parks the model for the former, and notices when it is back.

A failed call spends an attempt only once a later call, or a tiny probe, has worked.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from llmspool.db.database import Database
from llmspool.jobs.outcomes import Claim
from llmspool.models.outages import note_still_parked, park, take_probe_turn, unpark
from llmspool.models.state import ModelState
from llmspool.runtime.loops import Loop, in_background
from llmspool.telemetry import log
from worker.providers.reading import Blame, CallError

PARKING_REASONS = {Blame.OUTAGE: "provider_outage", Blame.AUTH: "provider_auth", Blame.QUOTA: "provider_quota"}
# Under load, a neighbour settles the question in this time, and no probe is needed.
GRACE_SECONDS = 0.2


class Health:
    def __init__(self, db: Database, model: str, probe: Callable[[], Awaitable[CallError | None]]) -> None:
        self._db = db
        self._model = model
        self._probe = probe
        self._state = ModelState()
        self._in_doubt: dict[asyncio.Future[bool], tuple[float, float]] = {}  # When each failed, and was claimed.
        self._probes: set[asyncio.Task[None]] = set()
        self._judging = True
        self._judge = Loop(f"judge failures of {model}", self._settle_doubts, interval=3600)
        self.watcher = Loop(f"probe {model}", self._probe_while_parked, interval=3600)

    async def run(self) -> None:
        try:
            async with in_background(self._judge.run()):
                await self.watcher.run()
        finally:
            for probe in self._probes:
                probe.cancel()

    def saw(self, state: ModelState) -> None:
        if state.outage and not self._state.outage:
            self.watcher.wake()
        self._state = state
        if state.outage:
            self._decide(False)

    def worked(self, started: float) -> None:
        """The provider served a call that began then."""
        if self._in_doubt:
            self._decide(True, failed_before=started)

    async def is_tasks_fault(self, claim: Claim) -> bool:
        if self._state.outage or not self._judging:
            return False
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._in_doubt[verdict] = (time.monotonic(), claim.claimed_at.timestamp())
        self._judge.wake()
        return await verdict

    def stop_judging(self) -> None:
        self._judging = False
        self._decide(False)

    def _decide(self, tasks_fault: bool, failed_before: float = float("inf")) -> None:
        for verdict, (failed_at, claimed_at) in list(self._in_doubt.items()):
            if failed_at > failed_before:
                break
            del self._in_doubt[verdict]
            if not verdict.done():  # A call that began during an outage may fail long after its end.
                verdict.set_result(tasks_fault and claimed_at > self._state.outage_ended_at)

    async def _settle_doubts(self) -> float | None:
        """Two probes in a row must fail, so that a merely flaky provider is not parked."""
        if not self._in_doubt:
            return None
        oldest, error = next(iter(self._in_doubt)), None
        for _ in range(2):
            await asyncio.sleep(GRACE_SECONDS)
            if oldest.done():
                return 0
            started = time.monotonic()
            if (error := await self._probe()) is None:
                self.worked(started)
                return 0
            if error.blame is Blame.THROTTLE:
                self._decide(False)
                return 0
        if error and not oldest.done():
            log.warning("the model is parked", model=self._model, reason=PARKING_REASONS[error.blame])
            self.saw(await park(self._db, self._model, PARKING_REASONS[error.blame], error.message))
        return 0

    async def _probe_while_parked(self) -> float | None:
        if not self._state.outage:
            return None
        self._state, our_turn, seconds = await take_probe_turn(self._db, self._model)
        if our_turn:  # Apart, so that a probe that hangs does not put off the next.
            self._probes.add(probe := asyncio.create_task(self._probe_once()))
            probe.add_done_callback(self._probes.discard)
        return max(seconds, 0.01)

    async def _probe_once(self) -> None:
        error = await self._probe()
        try:
            if error is None or error.blame is Blame.THROTTLE:
                self._state = await unpark(self._db, self._model)
                log.info("the model is back", model=self._model)
            else:
                await note_still_parked(self._db, self._model, PARKING_REASONS[error.blame], error.message)
        except Exception as failure:  # The next probe will try again.
            log.error("a probe's result was not stored", model=self._model, **log.describe(failure))
