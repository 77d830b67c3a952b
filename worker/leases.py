"""The calls that this worker has claimed, and the renewal of their leases."""

import asyncio
from collections.abc import Awaitable, Callable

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
        self.renewer = Loop(f"renew {kind.noun} leases", self._renew, interval=interval, pace=0.1, vital=True)

    async def _renew(self) -> None:
        if not self.calls:
            return
        for lost in await renew(self._spool.db, self._kind, list(self.calls), self._spool.settings.lease_seconds):
            if call := self.calls.get(lost):
                call.interrupt(Aborted(possibly_billed=self._kind.billable))
