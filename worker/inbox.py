"""Passes what the consumer reads to the scheduler of its kind, or to the dead letters."""

from collections import deque
from itertools import islice

from llmspool.kafka.topics import WEBHOOKS
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool
from llmspool.tasks.unreadable import keep_unreadable
from llmspool.telemetry import log
from worker.consumer import Rejected
from worker.offsets import Received
from worker.scheduler import Scheduler

REJECTED_BATCH = 50  # Each may be as large as Kafka allows.


class SchedulerInbox:
    def __init__(self, spool: Spool, tasks: Scheduler, deliveries: Scheduler) -> None:
        self._spool = spool
        self._tasks = tasks
        self._deliveries = deliveries
        self._rejected: deque[Rejected] = deque()
        self._rejected_bytes = 0
        self.keeper = Loop("keep unreadable messages", self._keep_rejected, interval=3600)

    def receive(self, jobs: list[Received], rejected: list[Rejected]) -> None:
        for job in jobs:
            scheduler = self._deliveries if job.message.queue == WEBHOOKS else self._tasks
            scheduler.buffer.add(job)
            scheduler.starter.wake()
        if rejected:
            self._rejected += rejected
            self._rejected_bytes += sum(len(message.payload) for message, _ in rejected)
            self.keeper.wake()

    def backlog(self, topic: str) -> int:
        """An unreadable message is in memory whole, so each 4 KB of it counts as a further one."""
        jobs = self._tasks.buffer.backlog(topic) + self._deliveries.buffer.backlog(topic)
        return jobs + len(self._rejected) + self._rejected_bytes // 4096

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
