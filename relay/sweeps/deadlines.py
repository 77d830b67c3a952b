"""Fails the tasks whose deadline has passed."""

from llmspool.spool import Spool
from llmspool.tasks.deadlines import BATCH, end_overdue


async def sweep_deadlines(spool: Spool) -> float | None:
    return 0 if await end_overdue(spool) == BATCH else None
