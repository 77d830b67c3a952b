"""Passes what the consumer reads to the scheduler of its topic, or to the dead letters."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from llmspool.runtime.loops import Loop
from llmspool.spool import Spool
from llmspool.tasks.unreadable import keep_unreadable
from llmspool.telemetry import log
from worker.consumer import Rejected
from worker.offsets import Received
from worker.scheduler import Scheduler

REJECTED_BATCH = 50  # Each may be as large as Kafka allows.


class SchedulerInbox:
    def __init__(self, spool: Spool, schedulers: Sequence[Scheduler]) -> None:
        self._spool = spool
        self._scheduler_of = {topic: scheduler for scheduler in schedulers for topic in scheduler.buffer.topics}
        self._rejected: deque[Rejected] = deque()
        self._rejected_bytes = 0
        self.keeper = Loop("keep unreadable messages", self._keep_rejected, interval=3600)

    def receive(self, jobs: list[Received], rejected: list[Rejected]) -> None:
        for job in jobs:
            scheduler = self._scheduler_of[job.origin.topic]
            scheduler.buffer.add(job)
            scheduler.starter.wake()
        if rejected:
            self._rejected += rejected
            self._rejected_bytes += sum(len(message.payload) for message, _ in rejected)
            self.keeper.wake()

    def backlog(self, topic: str) -> int:
        """An unreadable message is in memory whole, so each 4 KB of it counts as a further one."""
        return self._scheduler_of[topic].buffer.backlog(topic) + len(self._rejected) + self._rejected_bytes // 4096

    async def _keep_rejected(self) -> float | None:
        batch = list(islice(self._rejected, REJECTED_BATCH))
        if not batch:
            return None
        await keep_unreadable(self._spool, [message for message, _ in batch])
        for message, progress in batch:
            log.warning("an unreadable message is kept as a dead letter", **message.origin._asdict())
            self._rejected.popleft()
            self._rejected_bytes -= len(message.payload)
            progress.open.discard(message.origin.offset)
        return 0
