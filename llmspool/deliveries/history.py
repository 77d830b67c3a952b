"""What became of a task's webhooks."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from llmspool.jobs.attempt_history import Attempt, read_attempts
from llmspool.spool import Spool


class Delivery(BaseModel):
    id: str = Field(description="Sent as `webhook-id`.", examples=["019b7d2e-8a10-7c33-9d41-5be2a07c11f4"])
    type: str = Field(examples=["task.succeeded"])
    url: str = Field(examples=["https://example.com/hooks/llm"])
    status: Literal["queued", "running", "succeeded", "failed"] = Field(examples=["succeeded"])
    created_at: datetime
    finished_at: datetime | None
    next_attempt_at: datetime | None
    attempts: list[Attempt]


async def read_deliveries(spool: Spool, task_id: str) -> list[Delivery]:
    async with spool.db.transaction() as tx:
        await tx.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")  # So that the two agree.
        rows = await tx.fetch(
            """
            SELECT id, event_type, url, status, created_at, finished_at,
                CASE WHEN status = 'queued' AND NOT held THEN due_at END
            FROM llmspool.deliveries WHERE task_id = %(task_id)s ORDER BY id
            """,
            {"task_id": task_id},
        )
        attempts = await read_attempts(tx, spool.deliveries, [row[0] for row in rows])
    return [Delivery(**dict(zip(Delivery.model_fields, (*row, attempts[row[0]]), strict=True))) for row in rows]
