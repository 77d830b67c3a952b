"""Releases held deliveries as their receivers make room."""

from llmspool.jobs.holding import release_held, window_for
from llmspool.spool import Spool


async def release_held_deliveries(spool: Spool) -> None:
    await release_held(spool.db, spool.deliveries, window_for(spool.settings.webhook_host_concurrency))
