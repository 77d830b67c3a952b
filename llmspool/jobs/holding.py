"""Jobs beyond their group's cap wait in PostgreSQL. In a worker's buffer they would fill it for everyone."""

from collections.abc import Sequence

from llmspool.db.database import Database
from llmspool.db.signals import Signal
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Reference, references


def window_for(cap: int) -> int:
    """How many of a group's jobs may be on their way at once: enough to keep `cap` calls busy."""
    return cap * 8


async def hold(db: Database, kind: JobKind, jobs: Sequence[Reference]) -> None:
    async with db.transaction() as tx:
        await tx.execute(
            f"""
            UPDATE {kind.table} SET held = true, waiting_reason = 'capacity'
            WHERE id = ANY (ARRAY(
                SELECT id
                FROM {kind.table} AS job
                JOIN json_to_recordset(%(jobs)s) AS given (id uuid, dispatch int) USING (id, dispatch)
                WHERE finished_at IS NULL AND lease_until IS NULL ORDER BY id FOR UPDATE OF job
            ))
            """,
            {"jobs": references(jobs)},
        )
        tx.signal(Signal.ROOM_FOR_HELD)


async def release_held(db: Database, kind: JobKind, window: int) -> int:
    """Dispatches each group's oldest held jobs, until `window` of the group are due or running."""
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            WITH RECURSIVE groups (name) AS (
                SELECT min({kind.group}) FROM {kind.table} AS job WHERE held
                UNION ALL
                SELECT (SELECT min({kind.group}) FROM {kind.table} AS job WHERE held AND {kind.group} > groups.name)
                FROM groups WHERE name IS NOT NULL
            )
            SELECT oldest.id
            FROM groups, LATERAL (
                SELECT count(*) FROM (
                    SELECT FROM {kind.table} AS job
                    WHERE {kind.group} = groups.name AND finished_at IS NULL AND NOT held AND due_at <= now()
                    LIMIT %(window)s
                ) AS live
            ) AS live, LATERAL (
                SELECT id FROM {kind.table} AS job WHERE {kind.group} = groups.name AND held
                ORDER BY id LIMIT %(window)s - live.count FOR UPDATE SKIP LOCKED
            ) AS oldest
            LIMIT 5000
            """,
            {"window": window},
        )
        await dispatch(tx, kind, [Dispatch(job_id) for (job_id,) in rows])
    return len(rows)
