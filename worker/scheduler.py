"""Moves the jobs of one model, or the webhooks, from their buffer through their gate into calls."""

import asyncio
import secrets
import time

from llmspool.jobs.holding import hold
from llmspool.jobs.leases import Claimant, Reference
from llmspool.runtime.loops import Loop, until_database_answers
from llmspool.spool import Spool
from worker.buffer import MAX_PICK, Buffer
from worker.calls import Calls
from worker.gates import Admission, Gate, Rest
from worker.offsets import Received

SMALLEST_OFFER = 16


class Scheduler:
    def __init__(self, spool: Spool, calls: Calls, buffer: Buffer, gate: Gate) -> None:
        self._spool = spool
        self._calls = calls
        self._gate = gate
        self._offer_size = MAX_PICK
        self._rest: Rest | None = None
        self._rest_until = 0.0
        self.buffer = buffer
        self._claiming = asyncio.Lock()
        self.starter = Loop(f"start calls of {buffer.name}", self._start_calls, interval=3600, vital=True)
        buffer.slots.share_with(buffer.name, self.starter.wake)

    def receive(self, job: Received, is_retry: bool) -> None:
        if self.buffer.add(job, is_retry):  # Its lane may have a turn that the others had not.
            self._rest_until = 0
        self.starter.wake()

    def try_again(self) -> None:
        self._rest_until = 0
        self.starter.wake()

    async def until_not_claiming(self) -> None:
        async with self._claiming:
            pass

    async def _start_calls(self) -> float | None:
        slots, name = self.buffer.slots, self.buffer.name
        if self._calls.draining:
            return None
        if (rest := self._rest_until - time.monotonic()) > 0:
            return rest
        room = slots.room_for(name)
        if name in slots.starved and (room > 0 or not self.buffer.has_work()):
            slots.starved.remove(name)
            slots.wake_users()
        elif room <= 0 and self.buffer.has_work():
            slots.starved.add(name)

        to_call, to_hold = self.buffer.pick(min(room, self._offer_size))
        if not (to_call or to_hold or self._gate.has_news()):
            return self.buffer.seconds_until_unblocked()
        try:
            if to_hold:
                await hold(self._spool.db, self._calls.kind, {_reference(job): why for job, why in to_hold.items()})
                while to_hold:
                    to_hold.popitem()[0].done()
            async with self._claiming:
                if to_call or self._gate.has_news():
                    await self._claim_and_start(to_call)
        except Exception:
            self.buffer.put_back(to_call, list(to_hold))
            raise
        return 0

    async def _claim_and_start(self, jobs: list[Received]) -> None:
        lease = self._spool.settings.lease_seconds
        claimant = Claimant(self._calls.worker, f"{self._calls.worker} {self.buffer.name}", secrets.randbits(63), lease)
        offers = [_reference(job) for job in jobs]

        async def try_claim() -> tuple[float, Admission]:
            return time.monotonic() + lease * 0.8, await self._gate.admit(offers, claimant)

        send_by, admission = await until_database_answers("claim", try_claim)
        claimed = {(claim.id, claim.dispatch): (claim, caller) for claim, caller in admission.claims}
        deferred = []
        for job, reference in zip(jobs, offers, strict=True):
            if ours := claimed.pop(reference, None):
                self._calls.start(job, *ours, send_by, self)
            elif job.message.id in admission.deferred:
                deferred.append(job)
            else:
                job.done()
                self.buffer.leave_group(job)
                self.buffer.release(job)
        for group, rest in admission.group_rests.items():
            self.buffer.block(group, *rest)
        self.buffer.put_back(deferred)
        if len(admission.claims) < len(jobs):
            self.buffer.slots.wake_users()
        if jobs:
            # Offering far more than a gate lets through would only be work for the database.
            self._offer_size = (
                min(max(2 * (len(jobs) - len(deferred)), SMALLEST_OFFER), MAX_PICK) if deferred else MAX_PICK
            )
            self._rest = admission.rest
            self._rest_until = time.monotonic() + admission.rest.seconds if admission.rest else 0

    def called(self, job: Received) -> None:
        self.buffer.leave_group(job)

    def finished(self, job: Received) -> None:
        job.done()
        self.buffer.release(job)
        if self._rest and self._rest.reason in ("capacity", "spending_cap"):
            self._rest_until = 0
        self.buffer.slots.wake_users()


def _reference(job: Received) -> Reference:
    return job.message.id, job.message.dispatch
