"""How far a consumer group has come."""

from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

TIMEOUT_SECONDS = 3

Partition = tuple[str, int]


class Progress(NamedTuple):
    next_unread: int  # The committed offset, or the log's start if that is later.
    end: int


def read_progress(admin: AdminClient, group: str, topics: Sequence[str]) -> dict[Partition, Progress] | None:
    """Blocks. None while one of the topics does not exist."""
    admin.poll(0)
    known = admin.list_topics(timeout=TIMEOUT_SECONDS).topics
    if not all(topic in known and known[topic].partitions for topic in topics):
        return None
    partitions = [TopicPartition(topic, number) for topic in topics for number in known[topic].partitions]

    def offsets(spec: OffsetSpec) -> dict[Partition, int]:
        answers = admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=TIMEOUT_SECONDS)
        return {(each.topic, each.partition): answer.result().offset for each, answer in answers.items()}

    starts, ends = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())
    request = [ConsumerGroupTopicPartitions(group, partitions)]
    committed = admin.list_consumer_group_offsets(request, request_timeout=TIMEOUT_SECONDS)[group].result()
    progress = {}
    for each in committed.topic_partitions:
        if each.error:
            raise KafkaException(each.error)
        partition = (each.topic, each.partition)
        progress[partition] = Progress(max(each.offset, starts[partition]), ends[partition])
    return progress
