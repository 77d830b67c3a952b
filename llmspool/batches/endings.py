"""Tells a batch that its tasks have ended, without touching any row that two workers share."""

from collections.abc import Sequence

from llmspool.db.database import Transaction, records
from llmspool.db.signals import Signal
from llmspool.jobs.kind import Ending


async def note_line_endings(tx: Transaction, endings: Sequence[Ending]) -> set[str]:
    """Returns those that a batch was waiting for."""
    rows = await tx.fetch(
        """
        UPDATE llmspool.batch_lines AS line SET status = given.status, error_type = error, error_message = message
        FROM json_to_recordset(%(endings)s) AS given (id uuid, status text, error text, message text)
        WHERE task_id = given.id AND (line.status IS NULL) IS TRUE RETURNING task_id::text
        """,
        {
            "endings": records(
                {"id": each[0], "status": each[1], "error": each[2], "message": each[3]} for each in endings
            )
        },
    )
    if rows:
        tx.signal(Signal.BATCHES_DUE)
    return {task_id for (task_id,) in rows}
