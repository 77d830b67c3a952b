"""Removes files that were deleted or have expired, and old batches, in small steps."""

from llmspool.db.database import array
from llmspool.spool import Spool
from llmspool.tasks.erase import BATCH, erase_within

CHUNKS_AT_ONCE = 64
_UNUSED = "NOT EXISTS (SELECT FROM llmspool.batches WHERE input_file = files.id AND ended_at IS NULL)"


async def purge_file(spool: Spool, file_id: str | None = None) -> bool:
    """One step for that file, or for any. Returns whether there was work.

    The tasks of an output file's lines go with it, since they hold the same answers.
    """
    async with spool.db.transaction() as tx:
        due = await tx.fetch(
            f"""
            SELECT id FROM llmspool.files WHERE expires_at <= now() AND {_UNUSED} {"AND id = %(id)s" if file_id else ""}
            LIMIT 1 FOR UPDATE {"" if file_id else "SKIP LOCKED"}
            """,
            {"id": file_id},
        )
        if not due:
            return False
        file = {"id": due[0][0]}
        # Again, to see a batch made just before the lock was ours.
        if not await tx.fetch(f"SELECT 1 FROM llmspool.files WHERE id = %(id)s AND {_UNUSED}", file):
            return False
        # From the end, so that a download in progress stops short and never skips.
        rows = await tx.fetch(
            f"""
            DELETE FROM llmspool.file_chunks WHERE file_id = %(id)s AND last_line = ANY (ARRAY(
                SELECT last_line FROM (
                    SELECT last_line, sum(cardinality(task_ids)) OVER (ORDER BY last_line DESC) - cardinality(task_ids)
                    FROM llmspool.file_chunks WHERE file_id = %(id)s ORDER BY last_line DESC LIMIT {CHUNKS_AT_ONCE}
                ) AS chunks (last_line, tasks_before) WHERE tasks_before < {BATCH}
            ))
            RETURNING task_ids::text[]
            """,
            file,
        )
        if task_ids := [task_id for (ids,) in rows for task_id in ids]:
            await erase_within(tx, spool, task_ids)
        if not rows:
            await tx.execute("DELETE FROM llmspool.files WHERE id = %(id)s", file)
    return True


async def forget_old_batches(spool: Spool) -> bool:
    """A batch outlives its output. Returns whether there may be more."""
    async with spool.db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            SELECT id FROM llmspool.batches WHERE ended_at < now() - %(days)s * interval '1 day'
                AND NOT EXISTS (SELECT FROM llmspool.files WHERE id IN (output_file, error_file))
            LIMIT {BATCH} FOR UPDATE SKIP LOCKED
            """,
            {"days": spool.settings.retention_days},
        )
        if ids := [batch_id for (batch_id,) in rows]:
            await erase_within(tx, spool, ids)  # Their webhooks, which hang off them as off a task.
            await tx.execute("DELETE FROM llmspool.batches WHERE id = ANY (%(ids)s::uuid[])", {"ids": array(ids)})
    return len(rows) == BATCH
