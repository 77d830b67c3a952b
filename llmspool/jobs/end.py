"""Ends runs: the one way to succeeded, failed or cancelled."""

from collections.abc import Sequence
from functools import partial

from llmspool.db.database import Transaction, array
from llmspool.jobs.attempts import abort_calls
from llmspool.jobs.counting import count_endings
from llmspool.jobs.kind import Ending, JobKind, ending_columns, ending_parameters

_STATUS, _ERROR_TYPE, _ERROR_MESSAGE = ending_columns("job.id")


async def end(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    await abort_calls(tx, kind, [ending.id for ending in endings if ending.during_call])
    tests = ", ".join(kind.follow_ups.values())
    rows = await tx.fetch(
        f"""
        WITH ended AS (
            UPDATE {kind.table} AS job SET
                status = {_STATUS}, error_type = {_ERROR_TYPE}, error_message = {_ERROR_MESSAGE},
                finished_at = now(), lease_until = NULL, held = false, waiting_reason = NULL,
                hold_group = NULL {kind.end_changes.format(status=_STATUS, error_type=_ERROR_TYPE)}
            WHERE id = ANY (%(ids)s::uuid[])
            RETURNING job.id, job.tenant, ARRAY[{tests}]::bool[] AS follow_ups
        ), along AS ({kind.along_with_end})
        SELECT id::text, follow_ups FROM ended WHERE true = ANY (follow_ups)
        """,
        ending_parameters(endings),
        prepare=True,
    )
    await _count(tx, kind, endings)
    due = {name: {job_id for job_id, flags in rows if flags[index]} for index, name in enumerate(kind.follow_ups)}
    await kind.after_end(tx, endings, due)


async def _count(tx: Transaction, kind: JobKind, endings: Sequence[Ending]) -> None:
    counted = [(each.queue, each.status, each.error_type) for each in endings if each.queue]
    if len(counted) < len(endings):
        counted += await tx.fetch(
            f"SELECT {kind.queue_name}, status, error_type FROM {kind.table} AS job WHERE id = ANY (%(ids)s::uuid[])",
            {"ids": array(each.id for each in endings if not each.queue)},
        )
    tx.after_commit(partial(count_endings, counted))
