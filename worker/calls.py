"""Makes the calls that have been claimed, and stores what they come to. Tasks and webhooks each have one."""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Coroutine
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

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

STARTS_PER_TURN = 32
LINGER_SECONDS = 0.015
UNPAID_LINGER_SECONDS = 0.05  # Webhooks end a few at a time, and nobody waits for their outcomes.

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


class Starter(Protocol):
    def called(self, job: Received) -> None:
        """Its call is over."""

    def finished(self, job: Received) -> None:
        """Its outcome is stored, or never will be."""


class Calls:
    def __init__(self, spool: Spool, kind: JobKind) -> None:
        self.kind = kind
        self.worker = f"{socket.gethostname()}:{os.getpid()}"
        self.leases = Leases(spool, kind)
        self.draining = False
        self._spool = spool
        self._id_field = f"{kind.noun}_id"
        self._loop = asyncio.get_running_loop()
        self._unstarted: deque[tuple[Call, Coroutine[None, None, None]]] = deque()
        self._outcomes = Batcher(self._store, LINGER_SECONDS if kind.billable else UNPAID_LINGER_SECONDS)
        self._running: dict[Call, asyncio.Task[None]] = {}
        slots = spool.settings.concurrency if kind is spool.tasks else spool.settings.webhook_concurrency
        scrape.meters[CALLS, (kind.noun,)] = lambda: len(self.leases.calls)
        scrape.meters[SLOTS, (kind.noun,)] = lambda: slots

    def start(self, job: Received, claim: Claim, caller: Caller, send_by: float, starter: Starter) -> None:
        if tracing.spans:
            from worker.call_spans import TracedCaller

            caller = TracedCaller(self._spool, tracing.spans, self.kind, caller, claim, job.origin)
        call = self.leases.calls[claim.id, claim.dispatch] = Call(claim)
        if not self._unstarted:
            self._loop.call_soon(self._start_some)
        self._unstarted.append((call, self._run(job, call, caller, send_by, starter)))

    def _start_some(self) -> None:
        """Short turns of the loop let a claim or a settle get on meanwhile, so that PostgreSQL works beside us."""
        for _ in range(min(len(self._unstarted), STARTS_PER_TURN)):
            call, run = self._unstarted.popleft()
            self._running[call] = self._loop.create_task(run)
        if self._unstarted:
            self._loop.call_soon(self._start_some)

    async def until_idle(self) -> None:
        while self._unstarted:
            self._start_some()
        if self._running:
            await asyncio.wait(self._running.values())

    def hand_back(self) -> None:
        for call in self.leases.calls.values():
            call.interrupt(HandedBack(possibly_billed=self.kind.billable))

    async def _run(self, job: Received, call: Call, caller: Caller, send_by: float, starter: Starter) -> None:
        claim, started = call.claim, time.monotonic()
        # If this process was frozen after the claim, the job may have run elsewhere by now.
        too_late = started > send_by or self.draining
        outcome = NotCalled() if too_late else await self._call(call, caller)
        starter.called(job)
        try:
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
            log.error("a call was dropped", **{self._id_field: claim.id}, **log.describe(error))
        del self.leases.calls[claim.id, claim.dispatch], self._running[call]
        caller.settled(claim)
        starter.finished(job)

    async def _call(self, call: Call, caller: Caller) -> Outcome:
        try:
            return await call.make(caller.call, self._running[call])
        except Exception as error:  # Likely to happen again, and to be paid for again: so no retry.
            log.error("a call crashed", **{self._id_field: call.claim.id}, **log.describe(error))
            message = f"llmspool failed during the call ({type(error).__name__}); the worker's log says where."
            billed = self.kind.billable
            return Failure(error_type="internal_error", error_message=message, possibly_billed=billed, retry_in=None)

    async def _store(self, reports: list[Report]) -> list[None]:
        with watched("settle", asyncio.current_task()):
            await until_database_answers("settle", partial(settle, self._spool.db, self.kind, self.worker, reports))
        count_usage(self.kind, [report for report in reports if type(report.outcome) is not NotCalled])
        return [None] * len(reports)

    def _log(self, report: Report) -> None:
        claim, outcome, origin = report.claim, report.outcome, report.origin
        log.write(
            {
                "time": datetime.now(UTC),
                "level": "info",
                "event": "attempt",
                self._id_field: claim.id,
                "topic": origin.topic,
                "partition": origin.partition,
                "offset": origin.offset,
                "group": self._spool.topics.worker_group,
                "run": claim.run,
                "attempt": claim.attempt,
                "model": report.model,
                "duration_ms": int(report.seconds * 10_000) / 10,
                "outcome": outcome.name,
                "http_status": outcome.http_status,
                "error_type": outcome.error_type,
            }
        )
