"""Moves batches along: checks them, feeds their lines, and writes their files."""

from functools import partial

from llmspool.batches.advance import advance
from llmspool.batches.retention import forget_old_batches, purge_file
from llmspool.batches.turn import batches_due
from llmspool.db.signals import Signal
from llmspool.runtime.loops import Loop, in_background
from llmspool.spool import Spool

POLL_SECONDS = 1  # For when no signal comes.


async def run_batches(spool: Spool) -> None:
    advancing = Loop("advance batches", partial(advance_due, spool), interval=POLL_SECONDS, pace=0.1)
    purging = Loop("erase old files", partial(sweep_files, spool), interval=spool.settings.lease_seconds * 4)
    async with in_background(purging.run(), spool.db.signals.listen({Signal.BATCHES_DUE: advancing.wake})):
        await advancing.run()


async def advance_due(spool: Spool) -> float | None:
    """Each batch that is due gets one short turn, so that a huge one holds no other up."""
    rests = [wait if wait > 0 else await advance(spool, batch_id) for batch_id, wait in await batches_due(spool.db)]
    return min((rest for rest in rests if rest is not None), default=None)


async def sweep_files(spool: Spool) -> float | None:
    return 0 if await purge_file(spool) or await forget_old_batches(spool) else None
