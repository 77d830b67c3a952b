"""Passes what the consumer reads to the scheduler of its kind, and sets aside what none can take."""

from collections import deque
from collections.abc import Mapping
from itertools import islice

from msgspec.structs import asdict

from llmspool.jobs.postpone import NewerMessage, postpone
from llmspool.kafka.topics import WEBHOOKS, model_of
from llmspool.runtime.loops import Loop
from llmspool.spool import Spool
from llmspool.tasks.unreadable import UnreadableMessage, keep_unreadable
from llmspool.telemetry import log
from worker.consumer import Rejected
from worker.offsets import Received
from worker.scheduler import Scheduler

UNKNOWN = ""  # The name of the scheduler for models that this worker does not know.
REJECTED_BATCH = 100  # Each may be as large as Kafka allows.


class SchedulerInbox:
    def __init__(self, spool: Spool, by_model: Mapping[str, Scheduler], webhooks: Scheduler) -> None:
        self._spool = spool
        self._by_model = by_model
        self._webhooks = webhooks
        self._retry_topics = {queue.retry_topic for queue in spool.topics.queues if queue.retry_topic != queue.topic}
        self._rejected: deque[Rejected] = deque()
        self._rejected_bytes = 0
        self.keeper = Loop("set messages aside", self._set_aside, interval=3600)

    def receive(self, jobs: list[Received], rejected: list[Rejected]) -> None:
        for job in jobs:
            queue = job.message.queue
            scheduler = self._webhooks if queue == WEBHOOKS else self._by_model.get(model_of(queue))
            (scheduler or self._by_model[UNKNOWN]).receive(job, job.origin.topic in self._retry_topics)
        if rejected:
            self._rejected += rejected
            self._rejected_bytes += sum(len(each.message.payload) for each in rejected)
            self.keeper.wake()

    def backlog(self, topic: str) -> int:
        """A rejected message is in memory whole, so each 4 KB of it counts as a further one."""
        jobs = sum(each.buffer.backlog[topic] for each in (*self._by_model.values(), self._webhooks))
        return jobs + len(self._rejected) + self._rejected_bytes // 4096

    async def _set_aside(self) -> float | None:
        batch = list(islice(self._rejected, REJECTED_BATCH))
        if newer := [each.message for each in batch if isinstance(each.message, NewerMessage)]:
            for kind in self._spool.kinds:
                await postpone(self._spool.db, kind, newer)
            log.warning("messages wait for a newer worker", count=len(newer))
        if unreadable := [each.message for each in batch if isinstance(each.message, UnreadableMessage)]:
            await keep_unreadable(self._spool, unreadable)
            for message in unreadable:
                log.warning("an unreadable message is kept as a dead letter", **asdict(message.origin))
        for each in batch:
            self._rejected.popleft()
            self._rejected_bytes -= len(each.message.payload)
            each.progress.open.discard(each.offset)
        return 0 if batch else None
