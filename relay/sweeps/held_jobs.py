"""Releases held jobs as their receiver, tenant or ordering key makes room."""

from llmspool.jobs.holding import any_held, release_held
from llmspool.ordering.turns import ANY_FREE, SWEEP_BATCH, give_free_turns
from llmspool.spool import Spool


async def release_held_jobs(spool: Spool) -> float | None:
    [(any_free, *held)] = await spool.db.fetch(f"SELECT {ANY_FREE}, {', '.join(map(any_held, spool.kinds))}")
    for kind, has_held in zip(spool.kinds, held, strict=True):
        if has_held:
            await release_held(spool.db, kind)
    return 0 if any_free and await give_free_turns(spool.db, spool.tasks) == SWEEP_BATCH else None
