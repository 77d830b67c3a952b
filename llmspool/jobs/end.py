"""Ends runs: the one way to succeeded, failed or cancelled."""

from collections.abc import Sequence
from functools import partial

from llmspool.db.database import Transaction, array, records
from llmspool.jobs.attempts import abort_calls
from llmspool.jobs.counting import count_endings
from llmspool.jobs.kind import Ending, JobKind


async def end(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    await abort_calls(tx, kind, [ending.id for ending in endings if ending.during_call])
    rows = await tx.fetch(
        f"""
        WITH ended AS (
            UPDATE {kind.table} AS job SET
                status = given.status, error_type = given.error_type, error_message = given.error_message,
                finished_at = now(), lease_until = NULL, held = false, waiting_reason = NULL,
                hold_group = NULL {kind.end_changes}
            FROM json_to_recordset(%(endings)s) AS given (id uuid, status text, error_type text, error_message text)
            WHERE job.id = given.id
            RETURNING job.id, job.tenant, {kind.has_follow_up} AS has_follow_up
        ), along AS ({kind.along_with_end})
        SELECT id FROM ended WHERE has_follow_up
        """,
        {
            "endings": records(
                {"id": job_id, "status": status, "error_type": error_type, "error_message": error_message}
                for job_id, status, error_type, error_message, _, _, _ in endings
            )
        },
    )
    await _count(tx, kind, endings)
    await kind.after_end(tx, endings, [job_id for (job_id,) in rows])


async def _count(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    counted = [(each.queue, each.status, each.error_type) for each in endings if each.queue]
    if len(counted) < len(endings):
        counted += await tx.fetch(
            f"SELECT {kind.queue_name}, status, error_type FROM {kind.table} AS job WHERE id = ANY (%(ids)s::uuid[])",
            {"ids": array(each.id for each in endings if not each.queue)},
        )
    tx.after_commit(partial(count_endings, counted))
