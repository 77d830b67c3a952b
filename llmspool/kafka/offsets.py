"""How far a consumer group has come."""

from collections.abc import Sequence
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
        try:
            return self._read(topics)
        except KafkaException:
            self._failures += 1
            if self._failures % 3 == 0:  # Its idea of a recreated topic's leaders can stay wrong for good.
                self._consumer.close()
                self._consumer = self._new_consumer()
            raise

    def _read(self, topics: Sequence[str]) -> dict[Partition, Progress] | None:
        self._consumer.poll(0)
        known = self._consumer.list_topics(timeout=TIMEOUT_SECONDS).topics
        if not all(topic in known and known[topic].partitions for topic in topics):
            return None

        def partitions(at: int) -> list[TopicPartition]:
            return [TopicPartition(topic, number, at) for topic in set(topics) for number in known[topic].partitions]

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
