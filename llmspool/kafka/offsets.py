"""How far a consumer group has come."""

from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, TopicPartition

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
        self._consumer = new_consumer(settings, group)

    def progress(self, topics: Sequence[str]) -> dict[Partition, Progress] | None:
        """Blocks. None while one of the topics does not exist."""
        self._consumer.poll(0)
        known = self._consumer.list_topics(timeout=TIMEOUT_SECONDS).topics
        if not all(topic in known and known[topic].partitions for topic in topics):
            return None

        def partitions(at: int) -> list[TopicPartition]:
            return [TopicPartition(topic, number, at) for topic in set(topics) for number in known[topic].partitions]

        starts = _by_partition(self._consumer.offsets_for_times(partitions(OFFSET_BEGINNING), TIMEOUT_SECONDS))
        ends = _by_partition(self._consumer.offsets_for_times(partitions(OFFSET_END), TIMEOUT_SECONDS))
        if min(*starts.values(), *ends.values()) < 0:  # A partition has no leader just now.
            return None
        committed = _by_partition(self._consumer.committed(partitions(OFFSET_END), TIMEOUT_SECONDS))
        return {each: Progress(max(committed[each], starts[each]), ends[each]) for each in ends}


def _by_partition(answers: list[TopicPartition]) -> dict[Partition, int]:
    for each in answers:
        if each.error:
            raise KafkaException(each.error)
    return {(each.topic, each.partition): each.offset for each in answers}
