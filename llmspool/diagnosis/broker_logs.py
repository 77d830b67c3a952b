"""The latest warnings and errors in a topic of broker logs."""

import contextlib
import re
import time
from collections.abc import Sequence

from confluent_kafka import OFFSET_END, KafkaError, KafkaException, TopicPartition

from llmspool.kafka.clients import new_consumer
from llmspool.kafka.offsets import Partition
from llmspool.kafka.topics import Topics
from llmspool.settings import Settings

SECONDS = 2
MOST_READ = 2000
MOST_KEPT = 20
LINE_BYTES = 2000
LINE_LENGTH = 300
_WORTH_KEEPING = re.compile(r"\b(WARN|WARNING|ERROR|FATAL)\b")


def read_broker_logs(settings: Settings, partitions: Sequence[Partition], window: float) -> list[str]:
    """Blocks, and commits nothing. The oldest line comes first."""
    if not partitions:
        raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
    lines: list[tuple[int, str]] = []
    since = int((time.time() - window) * 1000)
    with contextlib.closing(new_consumer(settings, Topics(settings).worker_group)) as consumer:
        firsts = consumer.offsets_for_times([TopicPartition(*each, since) for each in partitions], SECONDS)
        lasts = consumer.offsets_for_times([TopicPartition(*each, OFFSET_END) for each in partitions], SECONDS)
        ends = {each.partition: each.offset for each in lasts}
        starts = [
            TopicPartition(each.topic, each.partition, max(each.offset, ends[each.partition] - MOST_READ))
            for each in firsts
            if each.offset >= 0
        ]
        consumer.assign(starts)
        unfinished, give_up_at = {each.partition for each in starts}, time.monotonic() + SECONDS
        while unfinished and time.monotonic() < give_up_at:
            for message in consumer.consume(500, 0.05):
                if error := message.error():
                    raise KafkaException(error)
                if (message.offset() or 0) + 1 >= ends[number := message.partition() or 0]:
                    unfinished.discard(number)
                line = (message.value() or b"")[:LINE_BYTES].decode(errors="replace")
                if _WORTH_KEEPING.search(line):
                    lines.append((message.timestamp()[1], " ".join(line.split())[:LINE_LENGTH]))
    return [line for _, line in sorted(lines, key=lambda each: each[0])[-MOST_KEPT:]]
