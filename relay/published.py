"""Counts and traces what the relay publishes."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from confluent_kafka import KafkaError, Message

from llmspool.kafka.topics import Topics
from llmspool.outbox.store import Outgoing
from llmspool.telemetry import tracing
from llmspool.telemetry.metrics import DEAD_LETTERS, OTHER, PUBLISHED, REFUSED

OnDelivery = Callable[[KafkaError | None, Message | None], None]


def count_published(topics: Topics, taken: Sequence[Outgoing], refused: Iterable[Outgoing]) -> None:
    failed = Counter(map(attrgetter("topic"), refused))
    for topic, count in Counter(map(attrgetter("topic"), taken)).items():
        label = (topic if topic in topics.all else OTHER,)  # Tenants name their own.
        PUBLISHED.values[label] += count - failed[topic]
        REFUSED.values[label] += failed[topic]
        if topic == topics.dead_letters:  # Every dead letter comes by here, however it arose.
            DEAD_LETTERS.values[()] += count - failed[topic]


def with_span(topics: Topics, row: Outgoing, on_delivery: OnDelivery) -> OnDelivery:
    spans, created, since = tracing.spans, (row.headers or {}).get("traceparent"), time.time_ns()
    if not (spans and created):
        return on_delivery
    job_id = row.key if row.topic in topics.consumed else None  # A result's key is the user's text.

    def traced(error: KafkaError | None, message: Message | None) -> None:
        on_delivery(error, message)
        spans.sent(row.topic, job_id, created, since, error, message)

    return traced
