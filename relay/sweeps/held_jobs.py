"""Releases held jobs as their receiver, tenant or ordering key makes room."""

from llmspool.jobs.holding import release_held
from llmspool.ordering.turns import SWEEP_BATCH, give_free_turns
from llmspool.spool import Spool


async def release_held_jobs(spool: Spool) -> float | None:
    for kind in spool.kinds:
        await release_held(spool.db, kind)
    return 0 if await give_free_turns(spool.db, spool.tasks) == SWEEP_BATCH else None
