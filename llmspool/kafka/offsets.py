"""How far a consumer group has come."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from llmspool.kafka.clients import new_consumer
from llmspool.settings import Settings

TIMEOUT_SECONDS = 3

Partition = tuple[str, int]


class Progress(NamedTuple):
    next_unread: int  # The committed offset, or the log's start if that is later.
    end: int


class GroupObserver:
    """Asks through a consumer that never joins the group.

    The admin client's list_consumer_group_offsets crashes the process when a broker answers NOT_COORDINATOR
    (librdkafka issue 5040), as one does on a new cluster and after a failover.
    """

    def __init__(self, settings: Settings, group: str) -> None:
        self._new_consumer = partial(new_consumer, settings, group)
        self._consumer = self._new_consumer()
        self._failures = 0

    def progress(self, topics: Sequence[str]) -> dict[Partition, Progress] | None:
        """Blocks. None while one of the topics does not exist."""
        with self._asking():
            partitions = self._partitions_of(topics)
            return self._read(partitions) if {topic for topic, _ in partitions} == set(topics) else None

    def lag(self, topics: Sequence[str]) -> dict[Partition, int]:
        """Blocks, and raises KafkaException while Kafka is away. It leaves out the topics that do not exist."""
        with self._asking():
            progress = self._read(self._partitions_of(topics))
        return {partition: each.end - each.next_unread for partition, each in progress.items()}

    def begun(self, partitions: Sequence[Partition]) -> list[Partition]:
        """Those in which the group has committed an offset."""
        if not partitions:
            return []
        with self._asking():
            committed = self._consumer.committed([TopicPartition(*each) for each in partitions], TIMEOUT_SECONDS)
        return [(each.topic, each.partition) for each in committed if each.offset >= 0]

    def standing(self, partitions: Sequence[Partition], moment: float) -> dict[Partition, tuple[Progress, int]]:
        """Each one's progress, and where it ended at that Unix time."""
        if not partitions:
            return {}
        with self._asking():
            progress = self._read(partitions)
            asked = [TopicPartition(*each, int(moment * 1000)) for each in partitions]
            since = _by_partition(self._consumer.offsets_for_times(asked, TIMEOUT_SECONDS))
        return {
            key: (each, each.end if since[key] < 0 else min(since[key], each.end)) for key, each in progress.items()
        }

    def close(self) -> None:
        self._consumer.close()

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            self._consumer.poll(0)
            yield
        except KafkaException:
            self._failures += 1
            if self._failures % 3 == 0:  # Its idea of a recreated topic's leaders can stay wrong for good.
                self._consumer.close()
                self._consumer = self._new_consumer()
            raise

    def _partitions_of(self, topics: Sequence[str]) -> list[Partition]:
        known = self._consumer.list_topics(timeout=TIMEOUT_SECONDS).topics
        return [(topic, number) for topic in known.keys() & topics for number in known[topic].partitions]

    def _read(self, wanted: Sequence[Partition]) -> dict[Partition, Progress]:
        if not wanted:
            return {}

        def partitions(at: int) -> list[TopicPartition]:
            return [TopicPartition(*each, at) for each in wanted]

        committed = _by_partition(self._consumer.committed(partitions(OFFSET_END), TIMEOUT_SECONDS))
        starts = _by_partition(self._consumer.offsets_for_times(partitions(OFFSET_BEGINNING), TIMEOUT_SECONDS))
        ends = _by_partition(self._consumer.offsets_for_times(partitions(OFFSET_END), TIMEOUT_SECONDS))
        if min(*starts.values(), *ends.values()) < 0:  # A partition has no leader just now.
            raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        # An offset beyond the end is left from an earlier topic of that name; the group will start over.
        return {
            each: Progress(committed[each] if starts[each] <= committed[each] <= end else starts[each], end)
            for each, end in ends.items()
        }


def _by_partition(answers: list[TopicPartition]) -> dict[Partition, int]:
    for each in answers:
        if each.error:
            raise KafkaException(each.error)
    return {(each.topic, each.partition): each.offset for each in answers}
