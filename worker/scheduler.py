"""Claims, calls and settles the jobs of one kind. Model calls and webhooks each have one of these."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Sequence
from functools import partial
from typing import Protocol

from llmspool.jobs.holding import hold
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Reference, claim
from llmspool.jobs.outcomes import Claim, Failure, HandedBack, NotCalled, Outcome, Report, Success
from llmspool.jobs.settle import settle
from llmspool.runtime.batcher import Batcher
from llmspool.runtime.loops import Loop, until_database_answers
from llmspool.spool import Spool
from llmspool.telemetry import log
from worker.buffer import Buffer
from worker.leases import Call, Leases
from worker.offsets import Received


class Caller(Protocol):
    async def call(self, claim: Claim) -> Outcome: ...

    def model_of(self, claim: Claim) -> str | None: ...


class Scheduler:
    def __init__(self, spool: Spool, kind: JobKind, caller: Caller, buffer: Buffer) -> None:
        self._spool = spool
        self._kind = kind
        self._caller = caller
        self._worker = f"{socket.gethostname()}:{os.getpid()}"
        self._outcomes = Batcher(self._store)
        self._running: set[asyncio.Task[None]] = set()
        self._claiming = asyncio.Lock()
        self._draining = False
        self.buffer = buffer
        self.leases = Leases(spool, kind)
        self.starter = Loop(f"start {kind.noun} calls", self._start_calls, interval=3600)

    def stop_claiming(self) -> None:
        self._draining = True

    async def until_idle(self) -> None:
        async with self._claiming:
            if self._running:
                await asyncio.wait(self._running)

    def hand_back(self) -> None:
        for call in self.leases.calls.values():
            call.interrupt(HandedBack(possibly_billed=self._kind.billable))

    async def _start_calls(self) -> float | None:
        if self._draining:
            return None
        pick = self.buffer.pick()
        try:
            if pick.to_hold:
                await hold(self._spool.db, self._kind, [_reference(job) for job in pick.to_hold])
                while pick.to_hold:
                    pick.to_hold.pop().done()
            elif not pick.to_call:
                return None
            if pick.to_call:
                async with self._claiming:
                    await self._claim_and_start(pick.to_call)
        except Exception:
            self.buffer.put_back(pick)
            raise
        return 0

    async def _claim_and_start(self, jobs: Sequence[Received]) -> None:
        token, lease = secrets.randbits(63), self._spool.settings.lease_seconds
        references = [_reference(job) for job in jobs]

        async def try_claim() -> tuple[float, list[Claim]]:
            send_by = time.monotonic() + lease * 0.8
            db, kind = self._spool.db, self._kind
            return send_by, await claim(db, kind, references, worker=self._worker, token=token, lease_seconds=lease)

        send_by, claims = await until_database_answers("claim", try_claim)
        claimed = {(each.id, each.dispatch): each for each in claims}
        for job, reference in zip(jobs, references, strict=True):
            if ours := claimed.pop(reference, None):
                call = self.leases.calls[reference] = Call(ours)
                task = asyncio.create_task(self._run(job, call, send_by))
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            else:
                job.done()
                self.buffer.release(job)

    async def _run(self, job: Received, call: Call, send_by: float) -> None:
        started = time.monotonic()
        try:
            # If this process was frozen after the claim, the job may have run elsewhere by now.
            too_late = started > send_by or self._draining
            outcome = NotCalled() if too_late else await call.make(self._call)
            seconds = time.monotonic() - started
            report = Report(call.claim, outcome, job.origin, seconds, self._caller.model_of(call.claim))
            if not isinstance(outcome, NotCalled):
                self._log(report)
            await self._outcomes.add(report, len(outcome.response) if isinstance(outcome, Success) else 0)
        except Exception as error:  # With its lease no longer renewed, the sweep records it as lost.
            log.error("a call was dropped", **{f"{self._kind.noun}_id": call.claim.id}, **log.describe(error))
        del self.leases.calls[_reference(job)]
        job.done()
        self.buffer.release(job)
        self.starter.wake()

    async def _call(self, claim: Claim) -> Outcome:
        try:
            return await self._caller.call(claim)
        except Exception as error:  # Likely to happen again, and to be paid for again: so no retry.
            log.error("a call crashed", **{f"{self._kind.noun}_id": claim.id}, **log.describe(error))
            message = f"llmspool failed during the call ({type(error).__name__}); the worker's log says where."
            billed = self._kind.billable
            return Failure(error_type="internal_error", error_message=message, possibly_billed=billed, retry_in=None)

    async def _store(self, reports: list[Report]) -> list[None]:
        await until_database_answers("settle", partial(settle, self._spool.db, self._kind, self._worker, reports))
        return [None] * len(reports)

    def _log(self, report: Report) -> None:
        claim, outcome, origin, seconds, model = report
        log.info(
            "attempt",
            **{f"{self._kind.noun}_id": claim.id},
            topic=origin.topic,
            partition=origin.partition,
            offset=origin.offset,
            group=self._spool.topics.worker_group,
            run=claim.run,
            attempt=claim.attempt,
            model=model,
            duration_ms=round(seconds * 1000, 1),
            outcome=outcome.name,
            http_status=outcome.http_status,
            error_type=outcome.error_type,
        )


def _reference(job: Received) -> Reference:
    return job.message.id, job.message.dispatch
