"""Tells a provider's failure from a task's own, parks the model for the former, and notices when it is back.

A failed call spends an attempt only once a later call, or a tiny probe, has worked.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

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
MOST_THROTTLED_PROBES = 6
LONGEST_SILENCE_SECONDS = 30
# A server that takes one call at a time also leaves a probe waiting, so that excuse runs out.
MOST_EXCUSED_CALLS = 2

# It gives None if the provider serves the model. With True, it asks for as long an answer as a task would.
Probe = Callable[[bool], Awaitable[CallError | None]]


class _Doubt(NamedTuple):
    claim: Claim
    error: CallError
    started: float
    failed_at: float


class Health:
    def __init__(self, db: Database, model: str, probe: Probe) -> None:
        self._db = db
        self._model = model
        self._probe = probe
        self._state = ModelState()
        self._doubts: dict[asyncio.Future[bool], _Doubt] = {}
        self._probes: set[asyncio.Task[None]] = set()
        self._judging = True
        self._calls = 0
        self._check_at = math.inf  # When the calls in progress will have been silent for suspiciously long.
        self._unanswered_probe_at = -math.inf
        self._judge = Loop(f"judge failures of {model}", self._settle_doubts, interval=3600)
        self._listener = Loop(f"check on silent calls of {model}", self._probe_if_silent, interval=3600)
        self.watcher = Loop(f"probe {model}", self._probe_while_parked, interval=3600)

    async def run(self) -> None:
        try:
            async with in_background(self._judge.run(), self._listener.run()):
                await self.watcher.run()
        finally:
            for probe in self._probes:
                probe.cancel()

    @property
    def parked(self) -> bool:
        return self._state.outage is not None

    def saw(self, state: ModelState) -> None:
        if state.outage and not self._state.outage:
            self.watcher.wake()
        self._state = state
        if state.outage:
            self._acquit_all()

    def call_began(self, started: float, seconds: float) -> None:
        self._calls += 1
        if (check_at := started + min(max(seconds / 2, 1), LONGEST_SILENCE_SECONDS)) < self._check_at:
            self._check_at = check_at
            self._listener.wake()

    def call_ended(self) -> None:
        self._calls -= 1

    def worked(self, started: float, *, by_probe: bool = False) -> None:
        """The provider served a call that began then."""
        self._check_at = max(self._check_at, time.monotonic() + LONGEST_SILENCE_SECONDS)
        for verdict, doubt in list(self._doubts.items()) if self._doubts else ():
            if doubt.failed_at > started:
                break
            self._give(verdict, not self._excused(doubt, by_probe))

    async def is_tasks_fault(self, claim: Claim, error: CallError, started: float) -> bool:
        if self._state.outage or not self._judging:
            return False
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._doubts[verdict] = _Doubt(claim, error, started, time.monotonic())
        self._judge.wake()
        return await verdict

    def stop_judging(self) -> None:
        self._judging = False
        self._acquit_all()

    def _excused(self, doubt: _Doubt, by_probe: bool) -> bool:
        claim = doubt.claim
        if claim.claimed_at.timestamp() <= self._state.outage_ended_at:  # It may fail long after the outage.
            return True
        if doubt.error.blame is Blame.QUOTA:  # What is left in an account may pay for a probe and no more.
            return by_probe
        hung_with_it = doubt.error.type == "timeout" and self._unanswered_probe_at > doubt.started
        return hung_with_it and claim.attempt - claim.failures - claim.throttles <= MOST_EXCUSED_CALLS

    def _give(self, verdict: asyncio.Future[bool], tasks_fault: bool) -> None:
        del self._doubts[verdict]
        if not verdict.done():
            verdict.set_result(tasks_fault)

    def _acquit_all(self) -> None:
        for verdict in list(self._doubts):
            self._give(verdict, False)

    async def _settle_doubts(self) -> float | None:
        """Two probes must fail, so that a merely flaky provider is not parked. A throttled one proves nothing."""
        if not self._doubts:
            return None
        oldest, doubt = next(iter(self._doubts.items()))
        pause, failed, throttled = GRACE_SECONDS, 0, 0
        while not (await asyncio.wait([oldest], timeout=pause))[0]:
            started = time.monotonic()
            if (error := await self._probe(doubt.error.blame is Blame.QUOTA)) is None:
                self.worked(started, by_probe=True)
            elif error.blame is Blame.THROTTLE:
                pause, throttled = min(error.retry_after or 2**throttled, 60), throttled + 1
                if throttled == MOST_THROTTLED_PROBES:
                    self._acquit_all()
            elif (failed := failed + 1) == 2 and not oldest.done():
                log.warning("the model is parked", model=self._model, reason=PARKING_REASONS[error.blame])
                self.saw(await park(self._db, self._model, PARKING_REASONS[error.blame], error.message))
        self._doubts.pop(oldest, None)
        return 0

    async def _probe_if_silent(self) -> float | None:
        """Calls that hang fail only at their deadline, when the outage may be over. So ask while they hang."""
        if (early := self._check_at - time.monotonic()) > 0:
            return early
        self._check_at = time.monotonic() + LONGEST_SILENCE_SECONDS if self._calls else math.inf
        if self._calls and not self._state.outage:
            before, self._unanswered_probe_at = self._unanswered_probe_at, time.monotonic()
            if (error := await self._probe(False)) is None or error.blame is Blame.THROTTLE:
                self._unanswered_probe_at = before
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
        outage = self._state.outage
        error = await self._probe(outage is not None and outage.reason == PARKING_REASONS[Blame.QUOTA])
        try:
            if error is None or error.blame is Blame.THROTTLE:
                self._state = await unpark(self._db, self._model)
                log.info("the model is back", model=self._model)
            else:
                await note_still_parked(self._db, self._model, PARKING_REASONS[error.blame], error.message)
        except Exception as failure:  # The next probe will try again.
            log.error("a probe's result was not stored", model=self._model, **log.describe(failure))
