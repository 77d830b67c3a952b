"""The relay's part in the diagnosis."""

import asyncio

from llmspool.diagnosis.presence import Presence, forget_the_silent, stay_present
from llmspool.diagnosis.readings import JOB_COUNTS
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool

TIDY_SECONDS = 60


async def run_diagnosis(spool: Spool) -> None:
    async def tidy() -> None:
        await JOB_COUNTS.fold(spool.db)
        await forget_the_silent(spool.db)

    async with asyncio.TaskGroup() as group:
        group.create_task(stay_present(spool.db, "relay", Presence))
        group.create_task(Loop("tidy readings", tidy, interval=TIDY_SECONDS).run())
