"""Keeps the history behind the overview's charts."""

import asyncio

from llmspool.overview.history import FINE_SECONDS, BacklogSampler, thin_history
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool


async def run_overview(spool: Spool) -> None:
    async def thin() -> float | None:
        return 0 if await thin_history(spool.db) else None

    await asyncio.gather(
        Loop("sample the backlog", BacklogSampler(spool.db).sample, interval=FINE_SECONDS * 1.1).run(),
        Loop("thin the history", thin, interval=60).run(),
    )
