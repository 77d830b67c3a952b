"""Gives each ordering key's turn to one task at a time. The others are held.

Whoever adds or ends a task locks the key's row, and looks for the next task in a later statement, which sees
all that the last holder of the lock did. Locks are taken on tasks, then on turns in sorted order; a task
wanted after that is skipped if it is locked, and left to the sweep.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llmspool.db.database import Database, Transaction, array, records
from llmspool.db.signals import Signal
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import Ending, JobKind
from llmspool.jobs.leases import Reference, references
from llmspool.ordering.threads import count_earlier_turns

WAITING_REASON = "ordering"
SWEEP_BATCH = 1000
ANY_FREE = "(SELECT min(free_at) <= now() FROM llmspool.turns)"
_KEYS = "json_to_recordset(%(keys)s) AS given (ordering_key text, tenant text)"


class Key(NamedTuple):
    ordering_key: str
    tenant: str


async def lock_turns(tx: Transaction, keys: Iterable[Key]) -> list[Key]:
    """Before holding tasks behind these keys. Returns the keys that are free, for `give_turns` afterwards."""
    rows = await tx.fetch(
        f"""
        INSERT INTO llmspool.turns AS turn (ordering_key, tenant, free_at)
        SELECT ordering_key, tenant, now() FROM {_KEYS} ORDER BY ordering_key, tenant
        ON CONFLICT (ordering_key, tenant) DO UPDATE SET free_at = turn.free_at
        RETURNING ordering_key, tenant, free_at <= now()
        """,
        {"keys": records(key._asdict() for key in set(keys))},
    )
    return [Key(name, tenant) for name, tenant, free in rows if free]


async def give_turns(tx: Transaction, kind: JobKind, keys: Sequence[Key]) -> list[str]:
    """Dispatches the oldest held task of each key, and returns their ids. The keys must be locked, and free."""
    if not keys:
        return []
    rows = await tx.fetch(
        f"""
        WITH heads AS (
            SELECT given.*, (
                SELECT id FROM llmspool.tasks WHERE held AND ordering_key IS NOT NULL
                    AND tenant || ' ' || ordering_key = given.tenant || ' ' || given.ordering_key
                ORDER BY position LIMIT 1
            ) AS id
            FROM {_KEYS}
        ), taken AS (
            SELECT id, ordering_key, tenant, in_thread, due_at FROM llmspool.tasks
            WHERE id = ANY (ARRAY(SELECT id FROM heads))
                AND held::int = 1 -- Plain `held` invites a walk over all held tasks.
            FOR UPDATE SKIP LOCKED
        ), idle AS (
            DELETE FROM llmspool.turns AS turn USING heads
            WHERE (turn.ordering_key, turn.tenant) = (heads.ordering_key, heads.tenant) AND heads.id IS NULL
        ), passed AS (
            UPDATE llmspool.turns AS turn SET task_id = CASE WHEN is_taken THEN id END, aborted_dispatch = NULL,
                free_at = CASE WHEN NOT is_taken THEN now() END
            FROM (SELECT *, id IN (SELECT id FROM taken) AS is_taken FROM heads) AS heads
            WHERE (turn.ordering_key, turn.tenant) = (heads.ordering_key, heads.tenant) AND heads.id IS NOT NULL
        )
        SELECT id, in_thread, due_at > clock_timestamp(), date_part('epoch', due_at - now()) FROM taken
        """,
        {"keys": records(key._asdict() for key in keys)},
    )
    await count_earlier_turns(tx, kind, [task_id for task_id, in_thread, _, _ in rows if in_thread])
    # At the end of the backlog, or a few long lines would keep every other task waiting.
    nexts = [
        Dispatch(task_id, delay, "not_before") if early else Dispatch(task_id) for task_id, _, early, delay in rows
    ]
    await dispatch(tx, kind, nexts, ahead_of_backlog=False)
    return [each.id for each in nexts]


async def pass_turns_on(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    """A task that ends during a call keeps its turn until the call has stopped, or its lease would have run out."""
    rows = await tx.fetch(
        """
        WITH locked AS (
            SELECT ordering_key, tenant, task_id = ANY (%(aborted)s::uuid[]) AS aborted FROM llmspool.turns
            WHERE task_id = ANY (%(ids)s::uuid[]) AND free_at IS NULL ORDER BY ordering_key, tenant FOR UPDATE
        ), kept AS (
            UPDATE llmspool.turns AS turn SET free_at = now() + %(lease)s * interval '1 second',
                aborted_dispatch = (SELECT dispatch FROM llmspool.tasks WHERE id = turn.task_id)
            FROM locked WHERE (turn.ordering_key, turn.tenant) = (locked.ordering_key, locked.tenant) AND aborted
        )
        SELECT ordering_key, tenant FROM locked WHERE NOT aborted
        """,
        {
            "ids": array(ending.id for ending in endings),
            "aborted": array(ending.id for ending in endings if ending.during_call),
            "lease": kind.settings.lease_seconds,
        },
    )
    await give_turns(tx, kind, list(map(Key._make, rows)))


async def free_turns_of_stopped_calls(db: Database, calls: Sequence[Reference]) -> None:
    async with db.transaction() as tx:
        freed = await tx.execute(
            """
            UPDATE llmspool.turns SET free_at = now() WHERE (ordering_key, tenant) IN (
                SELECT ordering_key, tenant FROM llmspool.turns
                JOIN json_to_recordset(%(calls)s) AS given (id uuid, dispatch int)
                    ON (task_id, aborted_dispatch) = (id, dispatch)
                ORDER BY ordering_key, tenant FOR UPDATE OF turns
            )
            """,
            {"calls": references(calls)},
        )
        if freed:
            tx.signal(Signal.ROOM_FOR_HELD)


async def give_free_turns(db: Database, kind: JobKind) -> int:
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            SELECT ordering_key, tenant FROM llmspool.turns WHERE free_at <= now()
            ORDER BY free_at LIMIT {SWEEP_BATCH} FOR UPDATE SKIP LOCKED
            """
        )
        await give_turns(tx, kind, list(map(Key._make, rows)))
    return len(rows)
