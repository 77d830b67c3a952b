"""The thread that owns the Kafka consumer. It never stops polling, however long the calls take."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from llmspool.jobs.message import VERSION, Unreadable, decode
from llmspool.jobs.outcomes import Origin
from llmspool.jobs.postpone import NewerMessage
from llmspool.kafka.clients import new_consumer
from llmspool.kafka.offsets import Partition
from llmspool.runtime.liveness import excused, still_trying, watched
from llmspool.spool import Spool
from llmspool.tasks.unreadable import UnreadableMessage
from llmspool.telemetry import log
from worker.offsets import PartitionProgress, Received
from worker.topic_watch import TopicWatch

POLL_SECONDS, POLL_SECONDS_WHILE_PAUSED = 0.25, 0.05
COMMIT_SECONDS = 0.5
BATCH = 1000
# A topic is paused with this many of its messages waiting for a slot, and resumed at half.
BUFFER = 10_000
REBALANCES_KEPT = 30


class Rejected(NamedTuple):
    message: UnreadableMessage | NewerMessage
    offset: int
    progress: PartitionProgress


class Inbox(Protocol):
    def receive(self, jobs: list[Received], rejected: list[Rejected]) -> None:
        """Called on the event loop."""

    def backlog(self, topic: str) -> int:
        """Called on the consumer's thread."""


class JobConsumer:
    def __init__(self, spool: Spool, inbox: Inbox) -> None:
        self._spool = spool
        self._inbox = inbox
        self._loop = asyncio.get_running_loop()
        self._consumer = self._new_consumer()
        self._watch = TopicWatch(spool.settings, spool.topics.consumed)
        self._partitions: dict[Partition, PartitionProgress] = {}
        self._paused: set[str] = set()
        self._stopping = threading.Event()
        self._handed_over = threading.Event()
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._joined = False
        self.rebalanced_at: deque[float] = deque(maxlen=REBALANCES_KEPT)
        self.reassigned_at = time.monotonic()

    def in_group(self) -> bool:
        return self._joined

    def positions(self) -> dict[Partition, int]:
        return {partition: progress.read_up_to for partition, progress in self._partitions.copy().items()}

    def full_topics(self) -> list[str]:
        return sorted(self._paused.copy())

    async def run(self) -> None:
        # A daemon, because closing a consumer can block for as long as its brokers are away.
        threading.Thread(target=self._run_thread, name="consumer", daemon=True).start()
        await asyncio.shield(self._stopped)

    def reaches_kafka(self) -> bool:
        """A consumer is not told when its brokers go away."""
        return self._joined and self._watch.answered

    async def leave_group(self, patience_seconds: float) -> None:
        self._stopping.set()
        await asyncio.wait([self._stopped], timeout=patience_seconds)

    def _new_consumer(self) -> Consumer:
        return new_consumer(self._spool.settings, self._spool.topics.worker_group, on_commit=self._on_commit)

    def _run_thread(self) -> None:
        try:
            while True:
                try:
                    with watched("read from Kafka", self):
                        self._consume()
                except KafkaException as error:
                    log.error("the consumer failed and is replaced", **log.describe(error))
                    self._stopping.wait(1)
                with contextlib.suppress(KafkaException):
                    self._consumer.close()
                self._joined = False
                self._forget(list(self._partitions))
                if self._stopping.is_set():
                    break
                self._consumer = self._new_consumer()
        except Exception as error:
            self._tell_loop(self._stopped.set_exception, error)
        else:
            self._tell_loop(self._stopped.set_result, None)

    def _tell_loop(self, callback: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed without waiting for us.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _consume(self) -> None:
        self._consumer.subscribe(
            self._spool.topics.consumed,
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )
        next_commit = 0.0
        while not self._stopping.is_set():
            still_trying(self)
            # consume() alone would wait out its timeout for a full batch.
            if (first := self._consumer.poll(POLL_SECONDS_WHILE_PAUSED if self._paused else POLL_SECONDS)) is not None:
                self._hand_over([first, *self._consumer.consume(BATCH, 0)])
            self._pause_full_topics()
            if time.monotonic() >= next_commit:
                next_commit = time.monotonic() + COMMIT_SECONDS
                if recreated := self._watch.recreated():
                    self._start_over(recreated)
                    return
                self._commit(list(self._partitions), wait=False)

    def _start_over(self, recreated: list[str]) -> None:
        """In a recreated topic a consumer keeps its old position, and silently skips the first messages.

        Seeking is not enough: if the old partitions had ever changed leader, it can stop fetching for good.
        So the start is committed, and a new consumer takes over.
        """
        log.warning("topics were recreated, and are read from their start", topics=recreated)
        partitions = [partition for partition in self._partitions if partition[0] in recreated]
        self._forget(partitions)
        if partitions:
            self._commit_and_wait([TopicPartition(*each, 0) for each in partitions])

    def _hand_over(self, messages: list[Message]) -> None:
        jobs: list[Received] = []
        rejected: list[Rejected] = []
        for message in messages:
            if error := message.error():
                if error.fatal() or error.code() == KafkaError._FATAL:
                    raise KafkaException(error)
                log.now_and_then("kafka reported an error", reason=error.str())
                continue
            origin = Origin(message.topic(), message.partition(), message.offset())  # type: ignore[arg-type]
            if (progress := self._partitions.get((origin.topic, origin.partition))) is None:
                continue  # Revoked since it was fetched.
            progress.add(origin.offset)
            payload = message.value() or b""
            try:
                job = decode(payload)
            except Unreadable as reason:
                kept = UnreadableMessage(origin, message.timestamp()[1], payload, str(reason))
                rejected.append(Rejected(kept, origin.offset, progress))
                continue
            if job.version > VERSION:
                newer = NewerMessage((job.id, job.dispatch), origin.topic, payload)
                rejected.append(Rejected(newer, origin.offset, progress))
            else:
                jobs.append(Received(job, origin, progress))
        # Until the loop has taken these, the backlog would not count them.
        self._handed_over.clear()
        self._tell_loop(self._deliver, jobs, rejected)
        self._handed_over.wait(1)

    def _deliver(self, jobs: list[Received], rejected: list[Rejected]) -> None:
        self._inbox.receive(jobs, rejected)
        self._handed_over.set()

    def _pause_full_topics(self) -> None:
        for topic in self._spool.topics.consumed:
            paused = topic in self._paused
            if (self._inbox.backlog(topic) >= (BUFFER // 2 if paused else BUFFER)) != paused:
                self._paused ^= {topic}
                self._apply_pauses([partition for partition in self._partitions if partition[0] == topic])

    def _apply_pauses(self, partitions: list[Partition]) -> None:
        self._consumer.pause([TopicPartition(*each) for each in partitions if each[0] in self._paused])
        self._consumer.resume([TopicPartition(*each) for each in partitions if each[0] not in self._paused])

    def _commit(self, partitions: list[Partition], *, wait: bool) -> None:
        offsets = [
            TopicPartition(*partition, offset)
            for partition in partitions
            if (progress := self._partitions.get(partition))
            and (offset := progress.committable()) != progress.committed
        ]
        try:
            if offsets and wait:
                self._commit_and_wait(offsets)
            elif offsets:
                self._consumer.commit(offsets=offsets, asynchronous=True)
        except KafkaException as error:  # The messages are read again, and claim nothing.
            log.now_and_then("offsets were not committed", reason=error.args[0].str())

    def _commit_and_wait(self, offsets: list[TopicPartition]) -> None:
        with excused(self):
            self._consumer.commit(offsets=offsets, asynchronous=False)

    def _on_commit(self, error: KafkaError | None, offsets: list[TopicPartition]) -> None:
        for each in offsets:
            if not (error or each.error) and (progress := self._partitions.get((each.topic, each.partition))):
                progress.committed = each.offset

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        consumer.assign(assigned)
        partitions = [(each.topic, each.partition) for each in assigned]
        self._partitions |= {partition: PartitionProgress() for partition in partitions}
        self._apply_pauses(partitions)  # A pause outlives a revocation, so both states are set.
        self._joined = True
        self.reassigned_at = time.monotonic()
        self.rebalanced_at.append(self.reassigned_at)

    def _on_revoke(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        """Calls in progress go on. The next owner reads their messages again, and claims nothing."""
        self._commit([(each.topic, each.partition) for each in revoked], wait=True)
        self._on_lost(consumer, revoked)

    def _on_lost(self, _consumer: Consumer, lost: list[TopicPartition]) -> None:
        self._forget([(each.topic, each.partition) for each in lost])

    def _forget(self, partitions: list[Partition]) -> None:
        self.reassigned_at = time.monotonic()
        for partition in partitions:
            if progress := self._partitions.pop(partition, None):
                progress.revoked = True
