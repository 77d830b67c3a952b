"""Releases held jobs as their receiver or tenant makes room."""

from llmspool.jobs.holding import release_held
from llmspool.spool import Spool


async def release_held_jobs(spool: Spool) -> None:
    for kind in spool.kinds:
        await release_held(spool.db, kind)
