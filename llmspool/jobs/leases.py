"""Taking jobs, keeping them, and losing them."""

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from llmspool.db.database import Database, Transaction, array, records
from llmspool.db.signals import Signal
from llmspool.jobs.attempts import close_running_attempts
from llmspool.jobs.counting import count_waits
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending, JobKind
from llmspool.jobs.outcomes import Claim
from llmspool.settings import Settings

Reference = tuple[str, int]  # A job's id and a dispatch number.

EXPIRY_BATCH = 1000


def references(jobs: Iterable[Reference]) -> str:
    return records({"id": job_id, "dispatch": number} for job_id, number in sorted(set(jobs)))


def locked_if_current(kind: JobKind) -> str:
    """A subquery: the unfinished jobs among the `references` called `jobs` that are still at that dispatch.

    They are looked up one by one, whatever the planner thinks of the table, and so locked in the order of their ids.
    """
    return f"""(
        SELECT found.* FROM json_to_recordset(%(jobs)s) AS given (id uuid, dispatch int), LATERAL (
            SELECT * FROM {kind.table} WHERE id = given.id AND dispatch = given.dispatch AND finished_at IS NULL
            FOR UPDATE
        ) AS found
    )"""


class Claimant(NamedTuple):
    worker: str
    place: str  # What it is known as in a model's line.
    token: int
    lease_seconds: float


async def claim(
    tx: Transaction, kind: JobKind, jobs: Sequence[Reference], claimant: Claimant, terms: Mapping[str, Any]
) -> list[Claim]:
    """Queued to running, where the dispatch number matches. The others are duplicates, or have ended.

    Repeated with the same token, it also returns what an earlier try took before its reply was lost.
    """
    rows = await tx.fetch(
        f"""
        WITH claimable AS (
            SELECT id, hold_group IS NOT NULL AS released FROM {locked_if_current(kind)} AS job
            WHERE NOT held AND (lease_until IS NULL OR claim_token = %(token)s) AND {kind.claimable}
        )
        UPDATE {kind.table} AS job SET
            status = 'running', attempts = attempts + (lease_until IS NULL)::int, waiting_reason = NULL,
            lease_until = now() + %(lease_seconds)s * interval '1 second', claim_token = %(token)s,
            worker = %(worker)s, claimed_at = clock_timestamp(), started_at = coalesce(started_at, now()),
            hold_group = NULL {kind.claim_changes}
        WHERE id = ANY (ARRAY(SELECT id FROM claimable))
        RETURNING (SELECT bool_or(released) FROM claimable), job.id::text, job.dispatch, job.run, job.attempts,
            job.failures, job.throttles, job.claimed_at, job.tenant, {kind.reserved_cost}, job.traceparent,
            {kind.queue_name}, greatest(date_part('epoch', job.claimed_at - job.due_at), 0), {kind.claim_columns}
        """,
        {"jobs": references(jobs), **claimant._asdict(), **terms},
        prepare=True,
    )
    if rows and rows[0][0]:
        tx.signal(Signal.ROOM_FOR_HELD)
    claims = [Claim(*row[1:13], kind.details_type(*row[13:])) for row in rows]  # type: ignore[call-arg]
    tx.after_commit(partial(count_waits, claims))
    return claims


async def renew(db: Database, kind: JobKind, jobs: Sequence[Reference], lease_seconds: float) -> list[Reference]:
    """Returns the jobs that are no longer the caller's.

    A locked row is passed over, so that it cannot stall the rest, and is not taken for a lost one.
    """
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            WITH given AS (
                SELECT * FROM json_to_recordset(%(jobs)s) AS given (id uuid, dispatch int)
            ), renewed AS (
                UPDATE {kind.table} SET lease_until = now() + %(lease)s * interval '1 second'
                WHERE id = ANY (ARRAY(
                    SELECT id FROM {kind.table} AS job JOIN given USING (id, dispatch)
                    WHERE lease_until IS NOT NULL FOR UPDATE OF job SKIP LOCKED
                ))
            )
            SELECT id, dispatch FROM given
            EXCEPT
            SELECT id, dispatch FROM {kind.table} WHERE id = ANY (%(ids)s::uuid[]) AND lease_until IS NOT NULL
            """,
            {"jobs": references(jobs), "ids": array(job_id for job_id, _ in jobs), "lease": lease_seconds},
        )
    return [(job_id, number) for job_id, number in rows]


async def expire_leases(db: Database, kind: JobKind, settings: Settings) -> int:
    """Records each call as lost and dispatches its job again, unless that has been lost too often."""
    async with db.transaction_by_index() as tx:
        expired = await tx.fetch(
            f"""
            SELECT id, losses + 1 FROM {kind.table} WHERE status = 'running' AND lease_until < now()
            LIMIT %(limit)s FOR UPDATE SKIP LOCKED
            """,
            {"limit": EXPIRY_BATCH},
        )
        await close_running_attempts(tx, kind, [job_id for job_id, _ in expired], "lost")
        again, hopeless = [], []
        for job_id, losses in expired:
            if losses < settings.max_losses:
                # Spread out, so that a request that kills workers has other neighbours next time.
                delay = random.uniform(0, settings.lease_seconds * min(2**losses / 8, 4) / 2)
                again.append(Dispatch(job_id, delay, "retry", losses=1, retry=("lost", kind.billable)))
            else:
                message = f"Its worker died or froze during the call, {losses} times."
                hopeless.append(Ending(job_id, "failed", "worker_lost", message))
        await dispatch(tx, kind, again)
        await end(tx, kind, hopeless)
    return len(expired)
