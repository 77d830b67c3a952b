"""Jobs beyond their group's cap wait in PostgreSQL. In a worker's buffer they would fill it for everyone.

A job keeps its `hold_group` from being held until it is claimed, so that those released can be counted.
"""

import json
from collections.abc import Mapping

from llmspool.db.database import Database
from llmspool.db.signals import Signal
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Reference, locked_if_current, references

# So many of a group's jobs may wait in a worker, and so many may be on their way back to the workers.
WINDOW = 256


async def hold(db: Database, kind: JobKind, reasons: Mapping[Reference, str]) -> None:
    async with db.transaction() as tx:
        await tx.execute(
            f"""
            UPDATE {kind.table} AS job SET held = true, hold_group = {kind.queue_name} || ' ' || {kind.group},
                waiting_reason = %(reasons)s::jsonb ->> id::text
            WHERE id = ANY (ARRAY(SELECT id FROM {locked_if_current(kind)} AS job WHERE lease_until IS NULL))
            """,
            {"jobs": references(reasons), "reasons": json.dumps({job[0]: why for job, why in reasons.items()})},
        )
        tx.signal(Signal.ROOM_FOR_HELD)


def any_held(kind: JobKind) -> str:
    """A condition. As EXISTS, it could be planned as a walk over the table."""
    return f"(SELECT min(hold_group) IS NOT NULL FROM {kind.table} WHERE held)"


def with_groups(kind: JobKind) -> str:
    """Starts a statement with `groups`, the names of those that have held jobs. It visits one job of each."""
    return f"""
        WITH RECURSIVE groups (name) AS (
            SELECT min(hold_group) FROM {kind.table} WHERE held
            UNION ALL
            SELECT (SELECT min(hold_group) FROM {kind.table} WHERE held AND hold_group > groups.name)
            FROM groups WHERE name IS NOT NULL
        )
    """


async def release_held(db: Database, kind: JobKind) -> None:
    """Dispatches each group's oldest held jobs, as far as its window has room."""
    async with db.transaction_by_index() as tx:
        rows = await tx.fetch(
            f"""
            {with_groups(kind)}
            SELECT oldest.id, oldest.waiting_reason
            FROM groups, LATERAL (
                SELECT count(*) FROM {kind.table} WHERE hold_group = groups.name AND NOT held
            ) AS released, LATERAL (
                SELECT id, waiting_reason FROM {kind.table} WHERE hold_group = groups.name AND held
                ORDER BY id LIMIT greatest({WINDOW} - released.count, 0) FOR UPDATE SKIP LOCKED
            ) AS oldest
            LIMIT 5000
            """
        )
        await dispatch(tx, kind, [Dispatch(job_id, waiting_reason=reason) for job_id, reason in rows])
