"""Sends stored events again. No model is called."""

from llmspool.jobs.dispatch import start_new_run
from llmspool.refusals import Conflict, NotFound
from llmspool.spool import Spool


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
