"""The calls that this worker has claimed, and the renewal of their leases."""

import asyncio
from collections.abc import Awaitable, Callable

from llmspool.db.signals import hint
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Reference, renew
from llmspool.jobs.outcomes import Aborted, Claim, NotCalled, Outcome
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool

RENEWALS_PER_LEASE = 5


class Call:
    __slots__ = ("_calling", "_interruption", "claim")

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self._calling: asyncio.Task[None] | None = None
        self._interruption: Outcome | None = None

    async def make(self, call: Callable[[Claim], Awaitable[Outcome]], within: asyncio.Task[None]) -> Outcome:
        if self._interruption:
            return NotCalled()
        self._calling = within
        try:
            return await call(self.claim)
        except asyncio.CancelledError:
            if self._interruption is None or self._calling is None or self._calling.uncancel():
                raise
            return self._interruption
        finally:
            self._calling = None

    def interrupt(self, outcome: Outcome) -> None:
        """Makes `make` return that outcome now. It does nothing to a call that has ended."""
        if self._interruption is None:
            self._interruption = outcome
            if self._calling:
                self._calling.cancel()


class Leases:
    """A call stays here until its outcome is stored, however long the database is away."""

    def __init__(self, spool: Spool, kind: JobKind) -> None:
        self._spool = spool
        self._kind = kind
        self.calls: dict[Reference, Call] = {}
        interval = spool.settings.lease_seconds / RENEWALS_PER_LEASE
        self._unwanted: set[str] = set()
        self._renewer = Loop(f"renew {kind.noun} leases", self._renew_all, interval=interval, vital=True)
        self._checker = Loop(f"check unwanted {kind.noun} calls", self._check_unwanted, interval=3600, pace=0.1)

    async def run(self) -> None:
        await asyncio.gather(self._renewer.run(), self._checker.run())

    def on_unwanted(self, hints: list[str]) -> None:
        self._unwanted.update(hints)
        self._checker.wake()

    async def _renew_all(self) -> None:
        await self._renew(list(self.calls))

    async def _check_unwanted(self) -> None:
        """Every worker hears of every abort. One that this misses shows at the next renewal."""
        hints, self._unwanted = self._unwanted, set()
        await self._renew([job for job in self.calls if hint(job[0]) in hints])

    async def _renew(self, jobs: list[Reference]) -> None:
        if not jobs:
            return
        for lost in await renew(self._spool.db, self._kind, jobs, self._spool.settings.lease_seconds):
            if call := self.calls.get(lost):
                call.interrupt(Aborted(possibly_billed=self._kind.billable))
