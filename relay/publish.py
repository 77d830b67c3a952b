"""Moves due outbox rows to Kafka. A row is deleted only once every in-sync replica has it."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message

from llmspool.db.database import Transaction
from llmspool.kafka.clients import new_producer
from llmspool.outbox.store import MAX_TAKEN_BYTES, Outgoing, look_ahead, put_back, take_due
from llmspool.results.sizes import smaller
from llmspool.spool import Spool
from llmspool.telemetry import log, tracing
from relay.partitions import Partitioner
from relay.published import count_published, with_span

BATCH = 2000
# A broker's work is mostly per request and partition, so under load it pays to gather more for each.
# The pause grows with the square root of the last round's size: in proportion, it would feed its own growth.
PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.0012, 0.04
METADATA_TIMEOUT_SECONDS = 3
METADATA_MAX_AGE_SECONDS = 5


class Publisher:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        # The rows stay locked meanwhile, so the wait must end well inside the transaction's own limit.
        self._ack_timeout = spool.settings.database_timeout_seconds / 2
        self._producer = new_producer(spool.settings, self._ack_timeout)
        self._partitioner = Partitioner(spool)
        self._topics: dict[str, int] = {}  # With the number of partitions.
        self._topics_read_at: float | None = None
        self._expects_rows = False

    def reaches_kafka(self) -> bool:
        return self._topics_read_at is not None

    def expect_rows(self) -> None:
        """Without this, a round starts with a cheap look at whether any is due."""
        self._expects_rows = True

    async def publish_due(self) -> float | None:
        """Returns the seconds until more is due."""
        try:
            await self._read_topics_if_stale()
            expected, self._expects_rows = self._expects_rows, False
            ahead = None if expected else await look_ahead(self._spool.db)
            if ahead and not ahead.any_due:
                return ahead.seconds_until_more
            async with self._spool.db.transaction() as tx:
                if rows := await take_due(tx, BATCH):
                    await put_back(tx, await self._produce(tx, rows))
            if not rows:  # Another relay has them.
                return ahead.seconds_until_more if ahead else 0
            if len(rows) == 1:  # A signal cuts this rest short.
                return LONGEST_PAUSE_SECONDS
            if len(rows) < BATCH and sum(len(row.payload) for row in rows) < MAX_TAKEN_BYTES:
                await asyncio.sleep(min(PAUSE_SECONDS * len(rows) ** 0.5, LONGEST_PAUSE_SECONDS))
            return 0
        except KafkaException as error:
            if _is_fatal(error):
                self._replace_producer()
            raise

    async def _read_topics_if_stale(self) -> None:
        """While no broker answers this raises, and no row is touched."""
        if self._topics_read_at and time.monotonic() - self._topics_read_at < METADATA_MAX_AGE_SECONDS:
            return
        self._producer.poll(0)
        try:
            cluster = await asyncio.to_thread(self._producer.list_topics, timeout=METADATA_TIMEOUT_SECONDS)
        except KafkaException:
            self._topics_read_at = None
            raise
        self._topics = {
            name: len(topic.partitions)
            for name, topic in cluster.topics.items()
            if topic.partitions and not topic.error
        }
        self._topics_read_at = time.monotonic()

    async def _produce(self, tx: Transaction, rows: Sequence[Outgoing]) -> list[Outgoing]:
        """Returns the rows that Kafka did not acknowledge."""
        unacknowledged = dict(enumerate(rows))
        reasons: dict[str, str] = {}
        too_large: set[int] = set()
        timed_out = False

        def on_delivery(index: int, error: KafkaError | None, _message: Message | None) -> None:
            nonlocal timed_out
            if error is None:
                del unacknowledged[index]
            else:
                reasons[rows[index].topic] = error.str()
                if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
                    too_large.add(index)
                timed_out |= error.code() == KafkaError._MSG_TIMED_OUT

        present = {row.topic for row in rows} & self._topics.keys()
        partitions = self._partitioner.for_batch({topic: self._topics[topic] for topic in present})
        for index, row in enumerate(rows):
            if row.topic not in present:  # Produced, it would hold up the whole batch.
                reasons[row.topic] = "The topic is missing or not granted to us. Run: llmspool migrate"
                continue
            delivered = partial(on_delivery, index)
            try:
                self._producer.produce(
                    row.topic,
                    row.payload,
                    row.key,
                    next(partitions[row.topic]),
                    headers=row.headers,  # type: ignore[arg-type]
                    on_delivery=with_span(self._spool.topics, row, delivered) if tracing.spans else delivered,
                )
            except KafkaException as error:
                if _is_fatal(error):
                    raise
                on_delivery(index, error.args[0], None)
        if await asyncio.to_thread(self._producer.flush, self._ack_timeout * 1.4) or timed_out:
            self._replace_producer()  # What it still holds, or its stale idea of a leader, would hold up the next.
        for topic, reason in reasons.items():
            log.now_and_then("kafka refused messages", topic=topic, reason=reason)
        if reasons.keys() & present:
            self._topics_read_at = time.monotonic() - METADATA_MAX_AGE_SECONDS
        tx.after_commit(partial(count_published, self._spool.topics, rows, list(unacknowledged.values())))
        return [
            each for index, row in unacknowledged.items() for each in (smaller(row) if index in too_large else [row])
        ]

    def _replace_producer(self) -> None:
        log.warning("replacing the producer")
        self._producer = new_producer(self._spool.settings, self._ack_timeout)


def _is_fatal(error: KafkaException) -> bool:
    """An idempotent producer can fail for good, and then refuses everything."""
    cause: KafkaError = error.args[0]
    return cause.fatal() or cause.code() == KafkaError._FATAL
