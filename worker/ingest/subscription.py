"""A pipeline's consumer, for as long as its source stays the same topic."""

import contextlib
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from llmspool.pipelines.marks import Offsets
from llmspool.pipelines.records import Record, record_of
from llmspool.pipelines.sources import committed, offsets_at
from llmspool.telemetry import log

BATCH = 2000
# Marks our own commits, which are for lag monitors. After a topic is recreated, one may tell of the old topic.
OURS = "llmspool"


class Subscription:
    def __init__(self, consumer: Consumer, topic: str, raise_marks: Callable[[Offsets], dict[int, int]]) -> None:
        self.pending: list[Record] = []
        self._consumer = consumer
        self._topic = topic
        self._raise_marks = raise_marks
        self._next: dict[int, int] = {}  # For each assigned partition, the first offset not yet dealt with.
        self._committed: dict[int, int] = {}
        self._held = False
        consumer.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_revoke)

    def fetch(self, seconds: float) -> bool:
        """Whether more records are pending now. While any are, it only stays in the group."""
        if self._held != bool(self.pending):
            self._held = not self._held
            self._apply_hold()
        if (first := self._consumer.poll(seconds)) is None:
            return False
        self._add([first])
        self._add(self._consumer.consume(BATCH - 1, 0))  # Alone, it would wait out its timeout for a full batch.
        return True

    def done_with(self, count: int) -> None:
        for record in self.pending[:count]:
            self._next[record.origin.partition] = record.origin.offset + 1
        del self.pending[:count]

    def commit(self) -> None:
        offsets = [
            TopicPartition(self._topic, partition, offset, OURS)
            for partition, offset in self._next.items()
            if offset != self._committed.get(partition)
        ]
        if offsets:
            with contextlib.suppress(KafkaException):  # Nothing rests on them.
                self._consumer.commit(offsets=offsets, asynchronous=True)
                self._committed = dict(self._next)

    def ends(self) -> dict[int, int]:
        """Where the assigned partitions end, leaving out the markers that follow a transaction's last record."""
        if self._held and self._next:  # No fetch brings news.
            return offsets_at(self._consumer, self._topic, self._next, OFFSET_END)
        ends = {}
        for each in self._consumer.position(self._assigned()) if self._next else ():
            _, end = self._consumer.get_watermark_offsets(each, cached=True)
            if end >= 0:
                ends[each.partition] = self._next[each.partition] if each.offset >= end and not self.pending else end
        return ends

    def _add(self, messages: list[Message]) -> None:
        for message in messages:
            if error := message.error():  # Going on could skip a record. A new consumer begins at the marks.
                raise KafkaException(error)
            self.pending.append(record_of(self._topic, message))

    def _assigned(self) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in self._next.items()]

    def _apply_hold(self) -> None:
        (self._consumer.pause if self._held else self._consumer.resume)(self._assigned())

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        try:
            self._next, self._committed = self._place([each.partition for each in assigned]), {}
        finally:
            consumer.assign(self._assigned())
        self._apply_hold()  # A pause outlives a revocation, so both states are set.

    def _place(self, partitions: list[int]) -> dict[int, int]:
        if not partitions:
            return {}
        floors = dict.fromkeys(partitions, 0)
        # An operator may move the group on, to skip records.
        if moved := [each for each in committed(self._consumer, self._topic, partitions) if each.metadata != OURS]:
            ends = offsets_at(self._consumer, self._topic, partitions, OFFSET_END)
            floors |= {each.partition: each.offset for each in moved if each.offset <= ends[each.partition]}
        marks = self._raise_marks(floors)
        starts = offsets_at(self._consumer, self._topic, partitions, OFFSET_BEGINNING)
        if deleted := {partition: start for partition, start in starts.items() if start > marks[partition]}:
            count = sum(start - marks[partition] for partition, start in deleted.items())
            log.warning("kafka deleted records before a pipeline read them", topic=self._topic, count=count)
            marks |= self._raise_marks(deleted)
        return marks

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self.pending.clear()
        self._next = {}
