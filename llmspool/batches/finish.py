"""Ends a batch: shows its files, and tells its webhook."""

from uuid_utils import uuid7

from llmspool.batches.turn import Turn
from llmspool.batches.view import read_batch
from llmspool.db.database import Transaction
from llmspool.deliveries.create import Event, create_deliveries
from llmspool.spool import Spool
from llmspool.tasks.view import to_json


async def finish(tx: Transaction, spool: Spool, turn: Turn) -> None:
    """`tx` must have saved the turn."""
    [(webhook_url, ended_at)] = await tx.fetch(
        """
        WITH ended AS (
            UPDATE llmspool.batches SET ended_at = now(), waiting = NULL, status = CASE
                WHEN errors IS NOT NULL THEN 'failed' WHEN status = 'cancelling' THEN 'cancelled'
                WHEN overdue THEN 'expired' ELSE 'completed'
            END
            WHERE id = %(id)s RETURNING *
        ), shown AS (
            UPDATE llmspool.files SET whole = bytes > 0, created_at = now(),
                expires_at = now() + (bytes > 0)::int * output_seconds * interval '1 second'
            FROM ended WHERE files.id IN (output_file, error_file)
        )
        SELECT webhook_url, ended_at FROM ended
        """,
        {"id": turn.id},
    )
    if webhook_url:
        batch = await read_batch(tx, None, turn.id)
        kind = f"batch.{batch.status}"
        # Both a task's event and OpenAI's, so that either kind of receiver can read it.
        event = {"type": kind, "timestamp": ended_at, "data": batch.model_dump()}
        event |= {"id": f"evt_{uuid7().hex}", "object": "event", "created_at": int(ended_at.timestamp())}
        await create_deliveries(tx, spool.topics, [Event(turn.tenant, webhook_url, kind, to_json(event), turn.id)])
