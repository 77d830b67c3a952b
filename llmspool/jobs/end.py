"""Ends runs: the one way to succeeded, failed or cancelled."""

from collections.abc import Sequence
from functools import partial

from llmspool.db.database import Transaction, records
from llmspool.jobs.attempts import abort_calls
from llmspool.jobs.counting import count_endings
from llmspool.jobs.kind import Ending, JobKind


async def end(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    await abort_calls(tx, kind, [ending.id for ending in endings if ending.during_call])
    summary = await tx.fetch(
        f"""
        WITH ended AS (
            UPDATE {kind.table} AS job SET
                status = given.status, error_type = given.error_type, error_message = given.error_message,
                finished_at = now(), lease_until = NULL, held = false, waiting_reason = NULL,
                hold_group = NULL {kind.end_changes}
            FROM json_to_recordset(%(endings)s) AS given (id uuid, status text, error_type text, error_message text)
            WHERE job.id = given.id
            RETURNING job.id, job.tenant, {kind.has_follow_up} AS has_follow_up,
                {kind.queue_name} AS ended_in, job.status AS ended_as, job.error_type AS ended_by,
                CASE WHEN job.status = 'succeeded' AND job.run = 1 THEN now() - job.created_at END AS took
        ), along AS ({kind.along_with_end})
        SELECT ended_in, ended_as, ended_by, count(*),
            array_agg(date_part('epoch', took)) FILTER (WHERE took IS NOT NULL),
            array_agg(id::text) FILTER (WHERE has_follow_up)
        FROM ended GROUP BY 1, 2, 3
        """,
        {
            "endings": records(
                {"id": job_id, "status": status, "error_type": error_type, "error_message": error_message}
                for job_id, status, error_type, error_message, _, _ in endings
            )
        },
    )
    tx.after_commit(partial(count_endings, summary))
    await kind.after_end(tx, endings, [job_id for *_, follow_up in summary for job_id in follow_up or ()])
