"""Tells a batch that its tasks have ended, without touching any row that two workers share."""

from collections.abc import Sequence

from llmspool.db.database import Transaction
from llmspool.db.signals import Signal
from llmspool.jobs.kind import Ending, ending_columns, ending_parameters


async def note_line_endings(tx: Transaction, endings: Sequence[Ending]) -> set[str]:
    """Returns those that a batch was waiting for."""
    rows = await tx.fetch(
        f"""
        UPDATE llmspool.batch_lines SET (status, error_type, error_message) = ({", ".join(ending_columns("task_id"))})
        WHERE task_id = ANY (%(ids)s::uuid[]) AND (status IS NULL) IS TRUE RETURNING task_id::text
        """,
        ending_parameters(endings),
        prepare=True,
    )
    if rows:
        tx.signal(Signal.BATCHES_DUE)
    return {task_id for (task_id,) in rows}
