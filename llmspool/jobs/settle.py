"""Stores what calls came to."""

from collections.abc import Sequence

from llmspool.db.database import ANY_OF_IDS, Database, array
from llmspool.jobs.attempts import record_attempts
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending, JobKind
from llmspool.jobs.outcomes import Failure, HandedBack, NotCalled, Report, Success


async def settle(db: Database, kind: JobKind, worker: str, reports: Sequence[Report]) -> None:
    """Safe to repeat. A stale report changes no job, except that an answer counts while its run lasts."""
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            SELECT id::text, CASE WHEN finished_at IS NULL THEN run END,
                CASE WHEN lease_until IS NOT NULL THEN dispatch END
            FROM {kind.table} AS job WHERE id = {ANY_OF_IDS} ORDER BY job.id FOR UPDATE
            """,
            {"ids": array(report.claim.id for report in reports)},
            prepare=True,
        )
        jobs = {job_id: (open_run, running) for job_id, open_run, running in rows}
        stale = [(each.claim.id, each.claim.dispatch) for each in reports if each.claim.id not in jobs]
        reports = [report for report in reports if report.claim.id in jobs]
        reported = {(report.claim.id, report.claim.dispatch) for report in reports}
        endings: dict[str, Ending] = {}
        again: dict[str, Dispatch] = {}
        hints = {}
        current: list[Report] = []
        late: list[Report] = []
        for report in reports:
            claim, outcome = report.claim, report.outcome
            open_run, running = jobs[claim.id]
            if type(outcome) is not NotCalled:
                (current if claim.dispatch == running else late).append(report)
            if isinstance(outcome, Success) and claim.run == open_run:
                overtaken = running is not None and (claim.id, running) not in reported
                endings[claim.id] = Ending(claim.id, "succeeded", None, None, outcome, overtaken, claim.queue)
            elif claim.dispatch != running:
                stale.append((claim.id, claim.dispatch))
            elif isinstance(outcome, Failure) and outcome.retry_in is None:
                failed = Ending(claim.id, "failed", outcome.error_type, outcome.error_message, queue=claim.queue)
                endings.setdefault(claim.id, failed)
            elif isinstance(outcome, Failure):
                again[claim.id] = Dispatch(
                    claim.id,
                    outcome.retry_in or 0,
                    outcome.waiting_reason,
                    int(outcome.spends_attempt),
                    throttles=int(outcome.throttled),
                    retry=(outcome.cause, outcome.possibly_billed),
                )
                if outcome.hint:
                    hints[claim.id] = outcome.hint
            elif isinstance(outcome, HandedBack):
                again[claim.id] = Dispatch(claim.id, retry=(outcome.name, outcome.possibly_billed))
            elif isinstance(outcome, NotCalled):
                again[claim.id] = Dispatch(claim.id, outcome.retry_in, outcome.waiting_reason, attempts=-1)
                if outcome.error_type:
                    endings.setdefault(claim.id, Ending(claim.id, "failed", outcome.error_type, outcome.error_message))

        await record_attempts(tx, kind, worker, current, late)
        if hints:
            await kind.keep_hints(tx, hints)
        await dispatch(tx, kind, list(again.values()))  # If one ends too, its message will claim nothing.
        await end(tx, kind, list(endings.values()))
    if stale:
        await kind.calls_stopped(db, stale)
