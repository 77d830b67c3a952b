"""Questions to Kafka about a pipeline's source. All of them block."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from msgspec.structs import astuple, replace

from llmspool.jobs.outcomes import Origin
from llmspool.kafka.clients import new_admin, new_source_consumer
from llmspool.kafka.rights import DENIED
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Blocked, Record, record_of
from llmspool.settings import Settings

TIMEOUT_SECONDS = 5
_NEAR = 100  # Reading past so many records is quicker than a new fetch.


class Topic(NamedTuple):
    id: str
    partitions: int


def describe(admin: AdminClient, name: str) -> Topic | None:
    """None if there is no such topic."""
    admin.poll(0)
    try:
        found = admin.describe_topics(TopicCollection([name]), request_timeout=TIMEOUT_SECONDS)[name].result()
    except KafkaException as error:
        if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        raise
    return Topic(str(found.topic_id), len(found.partitions))


def blocked_by(error: KafkaException, pipeline: Pipeline) -> Blocked:
    if error.args[0].code() in DENIED:
        return Blocked("kafka_rights", f"Read is needed on the topic {pipeline.source} and the group {pipeline.group}.")
    return Blocked("kafka", f"Kafka cannot be read: {error.args[0].str()}")


def offsets_at(consumer: Consumer, topic: str, partitions: Iterable[int], at: int) -> dict[int, int]:
    """`at` is OFFSET_BEGINNING, OFFSET_END, or a time in milliseconds; beyond the last record, that gives -1."""
    asked = [TopicPartition(topic, partition, at) for partition in partitions]
    found = {each.partition: each.offset for each in _sound(consumer.offsets_for_times(asked, TIMEOUT_SECONDS))}
    if at < 0 and min(found.values()) < 0:
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return found


def committed(consumer: Consumer, topic: str, partitions: Iterable[int]) -> list[TopicPartition]:
    asked = [TopicPartition(topic, partition) for partition in partitions]
    return [each for each in _sound(consumer.committed(asked, TIMEOUT_SECONDS)) if each.offset >= 0]


def _sound(answers: list[TopicPartition]) -> list[TopicPartition]:
    if error := next((each.error for each in answers if each.error), None):
        raise KafkaException(error)
    return answers


def starting_offsets(consumer: Consumer, pipeline: Pipeline, topic: Topic) -> dict[int, int]:
    partitions = range(topic.partitions)
    offsets = ends = offsets_at(consumer, pipeline.source, partitions, OFFSET_END)
    if pipeline.start == "earliest":
        offsets = offsets_at(consumer, pipeline.source, partitions, OFFSET_BEGINNING)
    elif isinstance(pipeline.start, datetime):
        found = offsets_at(consumer, pipeline.source, partitions, max(int(pipeline.start.timestamp() * 1000), 0))
        offsets = ends | {partition: offset for partition, offset in found.items() if offset >= 0}
    before = committed(consumer, pipeline.source, partitions)
    return offsets | {each.partition: min(each.offset, ends[each.partition]) for each in before}


class Rereader:
    """Fetches single records, without joining the group."""

    def __init__(self, settings: Settings, pipeline: Pipeline, topic_id: str) -> None:
        self._topic_id = topic_id
        self._admin = new_admin(settings)
        options = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        self._consumer = new_source_consumer(settings, pipeline.group, **options)
        self._last: Origin | None = None
        self.close = self._consumer.close

    def read_some(self, origins: Sequence[Origin], max_bytes: int) -> list[Record | None]:
        """The first of them, up to a size. None stands for one that Kafka no longer has."""
        if not self._is_same(origins[0].topic):
            return [None] * len(origins)
        found: list[Record | None] = []
        for origin in origins:
            found.append(record := self._read(origin))
            if (max_bytes := max_bytes - len((record and record.value) or b"")) <= 0:
                break
        return found if self._is_same(origins[0].topic) else [None] * len(origins)

    def _is_same(self, name: str) -> bool:
        return (topic := describe(self._admin, name)) is not None and topic.id == self._topic_id

    def _read(self, origin: Origin) -> Record | None:
        last, self._last = self._last, None
        if not (last and last < origin <= replace(last, offset=last.offset + _NEAR)):
            self._consumer.unassign()
            self._consumer.assign([TopicPartition(*astuple(origin))])
        while (message := self._consumer.poll(2 * TIMEOUT_SECONDS)) is not None:
            if error := message.error():
                if error.code() in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
                    return None
                raise KafkaException(error)
            if (record := record_of(origin.topic, message)).origin == origin:
                self._last = origin
                return record
            if record.origin.offset > origin.offset:  # Compacted away.
                return None
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
