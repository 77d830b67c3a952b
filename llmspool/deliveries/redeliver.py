"""Sends stored events again. No model is called."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from llmspool.db.database import FIRST_ID, array
from llmspool.jobs.dispatch import start_new_run
from llmspool.refusals import Conflict, NotFound
from llmspool.settings.values import Name
from llmspool.spool import Spool

BATCH = 1000


class Redelivery(BaseModel):
    """The events made in a range of time."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"tenant": "default", "created_after": "2027-01-02T00:00:00Z", "dry_run": True}]
        },
    )

    tenant: Name | None = Field(None, description="Required of an admin.")
    created_after: AwareDatetime
    created_before: AwareDatetime | None = Field(None, description="By default, now.")
    status: Literal["queued", "succeeded", "failed"] | None = Field(None, description="By default, any.")
    dry_run: bool = Field(False, description="Count them, and send nothing.")


async def redeliver(spool: Spool, task_id: str, delivery_id: str) -> None:
    """Sends it now, with the whole retry schedule ahead of it again."""
    async with spool.db.transaction() as tx:
        rows = await tx.fetch(
            "SELECT id, status FROM llmspool.deliveries WHERE task_id = %(task)s AND id = %(id)s FOR UPDATE",
            {"task": task_id, "id": delivery_id},
        )
        if not rows:
            raise NotFound("The task has no such delivery.")
        if rows[0][1] == "running":
            raise Conflict("The delivery is being sent right now.")
        await start_new_run(tx, spool.deliveries, [rows[0][0]])


async def redeliver_many(spool: Spool, tenant: str, wanted: Redelivery) -> int:
    """Passes over those being sent right now."""
    [(now,)] = await spool.db.fetch("SELECT now()")
    where = {"tenant": tenant, "before": min(wanted.created_before or now, now), "status": wanted.status}
    after_time, after_id, count = wanted.created_after, FIRST_ID, 0
    while True:
        async with spool.db.transaction() as tx:
            page = await tx.fetch(
                f"""
                SELECT created_at, id FROM llmspool.deliveries
                WHERE tenant = %(tenant)s AND (created_at, id) > (%(time)s, %(id)s::uuid) AND created_at < %(before)s
                ORDER BY created_at, id LIMIT {BATCH}
                """,
                where | {"time": after_time, "id": after_id},
            )
            if not page:
                return count
            rows = await tx.fetch(
                f"""
                SELECT id FROM llmspool.deliveries
                WHERE id = ANY (%(ids)s::uuid[]) AND lease_until IS NULL AND status = coalesce(%(status)s, status)
                ORDER BY id {"" if wanted.dry_run else "FOR UPDATE"}
                """,
                where | {"ids": array(delivery_id for _, delivery_id in page)},
            )
            if not wanted.dry_run:
                await start_new_run(tx, spool.deliveries, [delivery_id for (delivery_id,) in rows])
        after_time, after_id = page[-1]
        count += len(rows)
