"""The relay's part in the diagnosis: it reports its presence, tidies the readings, and runs the schedule."""

import asyncio
import time
from concurrent.futures import Future
from typing import Any

from llmspool.diagnosis.presence import BEAT_SECONDS, Relay, forget_the_silent, stay_present
from llmspool.diagnosis.readings import JOB_COUNTS
from llmspool.kafka.clients import new_admin
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool

TIDY_SECONDS = 60
START_UP_SECONDS = 30  # Roles that start together get this long before one is called missing.


class _KafkaPulse:
    """Asks Kafka a small question at each report, and never waits for the answer."""

    def __init__(self, spool: Spool) -> None:
        self._admin = new_admin(spool.settings)
        self._heard_at = time.monotonic()
        self._asked: Future[Any] | None = None

    def report(self) -> Relay:
        self._admin.poll(0)
        if self._asked is None or self._asked.done():
            if self._asked and not self._asked.exception():
                self._heard_at = time.monotonic()
            self._asked = self._admin.describe_cluster(request_timeout=BEAT_SECONDS)
        return Relay(kafka_silent_seconds=round(time.monotonic() - self._heard_at, 1))


async def run_diagnosis(spool: Spool) -> None:
    async def tidy() -> None:
        await JOB_COUNTS.fold(spool.db)
        await forget_the_silent(spool.db)

    async with asyncio.TaskGroup() as group:
        group.create_task(stay_present(spool.db, "relay", _KafkaPulse(spool).report))
        group.create_task(Loop("tidy readings", tidy, interval=TIDY_SECONDS).run())
        if spool.settings.diagnosis_topic or spool.settings.diagnosis_webhook_url:
            from llmspool.diagnosis.schedule import Schedule

            schedule, interval = Schedule(spool), spool.settings.diagnosis_interval_seconds
            await asyncio.sleep(min(interval, START_UP_SECONDS))
            await Loop("diagnose", schedule.run_if_due, interval=interval / 10).run()
