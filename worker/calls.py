"""Makes the calls that have been claimed, and stores what they come to. Tasks and webhooks each have one."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from functools import partial

from llmspool.jobs.counting import count_usage
from llmspool.jobs.kind import JobKind
from llmspool.jobs.outcomes import Claim, Failure, HandedBack, NotCalled, Outcome, Report, Success
from llmspool.jobs.settle import settle
from llmspool.runtime.batcher import Batcher
from llmspool.runtime.liveness import watched
from llmspool.runtime.loops import until_database_answers
from llmspool.spool import Spool
from llmspool.telemetry import log, scrape, tracing
from llmspool.telemetry.instruments import Gauge
from worker.leases import Call, Leases
from worker.offsets import Received

CALLS = Gauge("calls_in_progress", "This worker's calls, until their outcomes are stored.", "kind")
SLOTS = Gauge("call_slots", "How many calls this worker makes at once, at most.", "kind")


class Caller:
    model: str | None = None

    async def call(self, claim: Claim) -> Outcome:
        raise NotImplementedError

    async def judge(self, claim: Claim, failure: Failure) -> None:
        """May change whether the failure spends an attempt, and what follows it."""

    async def stow(self, answer: Success) -> None:
        """May put a large answer somewhere other than PostgreSQL."""

    def settled(self, claim: Claim) -> None:
        """Its outcome is stored."""


class Calls:
    def __init__(self, spool: Spool, kind: JobKind) -> None:
        self.kind = kind
        self.worker = f"{socket.gethostname()}:{os.getpid()}"
        self.leases = Leases(spool, kind)
        self.draining = False
        self._spool = spool
        self._outcomes = Batcher(self._store)
        self._running: set[asyncio.Task[None]] = set()
        slots = spool.settings.concurrency if kind is spool.tasks else spool.settings.webhook_concurrency
        scrape.meters[CALLS, (kind.noun,)] = lambda: len(self.leases.calls)
        scrape.meters[SLOTS, (kind.noun,)] = lambda: slots

    def start(
        self, job: Received, claim: Claim, caller: Caller, send_by: float, on_done: Callable[[Received], None]
    ) -> None:
        if tracing.spans:
            from worker.call_spans import TracedCaller

            caller = TracedCaller(self._spool, tracing.spans, self.kind, caller, claim, job.origin)
        call = self.leases.calls[claim.id, claim.dispatch] = Call(claim)
        task = asyncio.create_task(self._run(job, call, caller, send_by, on_done))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def until_idle(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    def hand_back(self) -> None:
        for call in self.leases.calls.values():
            call.interrupt(HandedBack(possibly_billed=self.kind.billable))

    async def _run(
        self, job: Received, call: Call, caller: Caller, send_by: float, on_done: Callable[[Received], None]
    ) -> None:
        claim, started = call.claim, time.monotonic()
        try:
            # If this process was frozen after the claim, the job may have run elsewhere by now.
            too_late = started > send_by or self.draining
            outcome = NotCalled() if too_late else await call.make(partial(self._call, caller))
            report = Report(claim, outcome, job.origin, time.monotonic() - started, caller.model)
            if not isinstance(outcome, NotCalled):
                self._log(report)
            if isinstance(outcome, Failure):
                await caller.judge(claim, outcome)
            size = len(outcome.response) if isinstance(outcome, Success) else 0
            if isinstance(outcome, Success) and size > self._spool.stores.threshold:
                await caller.stow(outcome)
            await self._outcomes.add(report, size)
        except Exception as error:  # With its lease no longer renewed, the sweep records it as lost.
            log.error("a call was dropped", **{f"{self.kind.noun}_id": claim.id}, **log.describe(error))
        del self.leases.calls[claim.id, claim.dispatch]
        caller.settled(claim)
        on_done(job)

    async def _call(self, caller: Caller, claim: Claim) -> Outcome:
        try:
            return await caller.call(claim)
        except Exception as error:  # Likely to happen again, and to be paid for again: so no retry.
            log.error("a call crashed", **{f"{self.kind.noun}_id": claim.id}, **log.describe(error))
            message = f"llmspool failed during the call ({type(error).__name__}); the worker's log says where."
            billed = self.kind.billable
            return Failure(error_type="internal_error", error_message=message, possibly_billed=billed, retry_in=None)

    async def _store(self, reports: list[Report]) -> list[None]:
        with watched("settle", asyncio.current_task()):
            await until_database_answers("settle", partial(settle, self._spool.db, self.kind, self.worker, reports))
        count_usage(self.kind, [report for report in reports if type(report.outcome) is not NotCalled])
        return [None] * len(reports)

    def _log(self, report: Report) -> None:
        claim, outcome, origin, seconds, model = report
        log.info(
            "attempt",
            **{f"{self.kind.noun}_id": claim.id},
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
