"""Finds queued jobs whose message is gone: to retention, a deleted topic or an offset reset.

Age proves nothing, since a healthy backlog can be days deep. Instead the sweep notes where a queue's
partitions end. Once the workers have committed past there, whatever was published earlier and is still
queued has no message coming.
"""

import asyncio
from datetime import datetime
from typing import NamedTuple

from confluent_kafka import KafkaException

from llmspool.jobs.kind import JobKind
from llmspool.jobs.lost_messages import any_dispatched, redispatch_unclaimed
from llmspool.kafka.offsets import GroupObserver, Partition
from llmspool.kafka.topics import Queue
from llmspool.outbox.store import published_until
from llmspool.spool import Spool
from llmspool.telemetry import log
from llmspool.telemetry.metrics import LOST_MESSAGES


class _Mark(NamedTuple):
    published_before: datetime
    ends: dict[Partition, int]


class LostMessages:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._workers = GroupObserver(spool.settings, spool.topics.worker_group)
        self._marks: dict[Queue, _Mark] = {}
        self.interval = spool.settings.lease_seconds / 3

    async def sweep(self) -> None:
        failure = None
        for kind in self._spool.kinds:
            for queue in kind.queues:
                try:
                    await self._sweep_queue(kind, queue)
                except KafkaException as error:  # One queue's topics must not keep the others from their turn.
                    failure = error
        if failure:
            raise failure

    async def _sweep_queue(self, kind: JobKind, queue: Queue) -> None:
        if not await any_dispatched(self._spool.db, kind, queue):  # An idle stack leaves Kafka alone.
            self._marks.pop(queue, None)
            return
        topics = [queue.topic, queue.retry_topic]
        mark = self._marks.get(queue)
        # The time first, the offsets second: what was published by then lies below them.
        published_before = mark.published_before if mark else await published_until(self._spool.db, topics)
        if published_before is None:
            return
        progress = await asyncio.to_thread(self._workers.progress, topics)
        if progress is None:
            return
        # A log that has become shorter was recreated, and will not reach the old end for a long time.
        ends = {
            partition: min(now.end, mark.ends.get(partition, 0)) if mark else now.end
            for partition, now in progress.items()
        }
        self._marks[queue] = _Mark(published_before, ends)
        if all(now.next_unread >= ends[partition] for partition, now in progress.items()):
            if lost := await redispatch_unclaimed(self._spool.db, kind, queue, published_before):
                LOST_MESSAGES.values[(queue.name,)] += lost
                log.warning("messages were lost and are published again", topic=queue.topic, count=lost)
            del self._marks[queue]
