"""Removes tasks with all that hangs off them: on request, or once they are old."""

from collections.abc import Sequence

from llmspool.content.objects import discard
from llmspool.db.database import Transaction, array
from llmspool.outbox.store import withdraw_events
from llmspool.spool import Spool
from llmspool.tasks.cancel import cancel_within
from llmspool.tasks.reading import lock_task

BATCH = 1000
BATCH_BYTES = 64 * 1024 * 1024

_EXPIRED = """
    job.finished_at IS NOT NULL AND greatest(job.finished_at, job.dismissed_at) < now() - %(days)s * interval '1 day'
    AND (job.status <> 'failed' OR job.dismissed_at IS NOT NULL)
    AND (SELECT bool_and(status = 'succeeded') FROM llmspool.deliveries WHERE task_id = job.id) IS NOT FALSE
"""


async def erase(spool: Spool, tenant: str | None, task_id: str) -> None:
    """An unfinished task is cancelled first. Its webhooks and unsent events go too; its cost stays on record."""
    async with spool.db.transaction() as tx:
        task = await lock_task(tx, tenant, task_id)
        objects = await erase_within(tx, spool, [task.id])
        if task.callback_topic:
            await withdraw_events(tx, task.id)
    await discard(spool.db, spool.stores, objects)


async def erase_within(tx: Transaction, spool: Spool, ids: Sequence[str]) -> list[str]:
    """Returns the objects in the content store that it has left loose."""
    await cancel_within(tx, spool, ids)
    await _lock_deliveries(tx, ids)
    return await _erase(spool, tx, ids)


async def erase_expired(spool: Spool, after: str) -> str | None:
    """One step of a pass over the tasks; returns where to go on, or None at its end.

    Ids rise with time, so the pass needs no index of its own, and ends at the first young tasks.
    """
    days = {"days": spool.settings.retention_days}
    async with spool.db.transaction() as tx:
        page = await tx.fetch(
            f"""
            SELECT id, created_at < now() - %(days)s * interval '1 day', {_EXPIRED},
                size + coalesce((SELECT 2 * length(response) FROM llmspool.task_results WHERE task_id = id), 0)
            FROM llmspool.tasks AS job WHERE id > %(after)s ORDER BY id LIMIT {BATCH}
            """,
            days | {"after": after},
        )
        ids, size, last = [], 0, after
        for last, _, expired, task_size in page:
            ids += [last] if expired else []
            if (size := size + task_size * expired) >= BATCH_BYTES:
                break
        if ids:
            # A requeue or redelivery may have come in between, so lock, and look again.
            locking = "SELECT id FROM llmspool.tasks WHERE id = ANY (%(ids)s::uuid[]) FOR UPDATE SKIP LOCKED"
            ids = [task_id for (task_id,) in await tx.fetch(locking, {"ids": array(ids)})]
            await _lock_deliveries(tx, ids)
            still = f"SELECT id FROM llmspool.tasks AS job WHERE id = ANY (%(ids)s::uuid[]) AND {_EXPIRED}"
            ids = [task_id for (task_id,) in await tx.fetch(still, days | {"ids": array(ids)})]
            await _erase(spool, tx, ids)
    more = size >= BATCH_BYTES or (len(page) == BATCH and any(old for _, old, _, _ in page))
    return last if more else None


async def _lock_deliveries(tx: Transaction, ids: Sequence[str]) -> None:
    await tx.execute(
        "SELECT FROM llmspool.deliveries WHERE task_id = ANY (%(ids)s::uuid[]) ORDER BY id FOR UPDATE",
        {"ids": array(ids)},
    )


async def _erase(spool: Spool, tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Returns the objects in the content store that it has left loose."""
    rows = await tx.fetch(
        """
        WITH deliveries AS (
            DELETE FROM llmspool.deliveries WHERE task_id = ANY (%(ids)s::uuid[]) RETURNING id
        ), events AS (
            DELETE FROM llmspool.delivery_events WHERE delivery_id = ANY (ARRAY(SELECT id FROM deliveries))
        ), attempts AS (
            DELETE FROM llmspool.attempts WHERE job_id = ANY (%(ids)s::uuid[] || ARRAY(SELECT id FROM deliveries))
        ), results AS (
            DELETE FROM llmspool.task_results WHERE task_id = ANY (%(ids)s::uuid[]) RETURNING object
        ), requests AS (
            DELETE FROM llmspool.task_requests WHERE task_id = ANY (%(ids)s::uuid[]) RETURNING key_hash, object
        ), keys AS (
            UPDATE llmspool.idempotency_keys SET expires_at = now() + %(days)s * interval '1 day'
            WHERE key_hash = ANY (ARRAY(SELECT key_hash FROM requests WHERE key_hash IS NOT NULL))
        ), tasks AS (
            DELETE FROM llmspool.tasks WHERE id = ANY (%(ids)s::uuid[])
        )
        INSERT INTO llmspool.loose_objects (name, delete_at)
        SELECT object, now() FROM (SELECT object FROM requests UNION ALL SELECT object FROM results) AS freed
        WHERE object IS NOT NULL RETURNING name
        """,
        {"ids": array(ids), "days": spool.settings.idempotency_days},
    )
    return [name for (name,) in rows]
