"""Builds Kafka clients. The operator's properties override our tuning, but not what the promises rest on."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from llmspool.settings import SettingError, Settings

Client = TypeVar("Client")

# A broker refuses a batch whole. A message above this size travels alone, so a refusal for size is its own.
BATCH_BYTES = 64 * 1024

_COMMON = {
    "client.id": "llmspool",
    "log_level": 3,  # Leaves out the warning that a property is meant for another kind of client.
    "reconnect.backoff.max.ms": 1000,
}
_FOLLOWING_TOPICS = {"topic.metadata.refresh.interval.ms": 5000}
_CONSUMING = _FOLLOWING_TOPICS | {
    "session.timeout.ms": 10_000,  # A dead worker's partitions move this soon.
    "heartbeat.interval.ms": 1000,
    "fetch.queue.backoff.ms": 10,
}


def new_producer(settings: Settings, ack_timeout_seconds: float) -> Producer:
    tuning = _FOLLOWING_TOPICS | {"linger.ms": 5, "compression.type": "lz4", "topic.metadata.propagation.max.ms": 1000}
    tuning["message.max.bytes"] = max(settings.max_event_bytes, 1_000_000)
    fixed = {
        "acks": "all",
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "batch.size": BATCH_BYTES,
        "message.timeout.ms": int(ack_timeout_seconds * 1000),
    }
    return _build(Producer, settings, tuning, fixed)


def new_consumer(settings: Settings, group: str, **callbacks: Callable[..., None]) -> Consumer:
    tuning = _CONSUMING | {
        # Resuming a paused topic waits out the fetch in progress, which half a buffer must outlast.
        "fetch.wait.max.ms": 400,
        # Pausing throws away what was fetched ahead, so fetch little, and again soon.
        "queued.min.messages": 10_000,
        "max.partition.fetch.bytes": BATCH_BYTES,
    }
    return _build(Consumer, settings, tuning, _membership(group) | callbacks)


def new_source_consumer(settings: Settings, group: str, **fixed: Any) -> Consumer:
    """For a topic whose records may be large, and which may be silent for days. It never jumps by itself."""
    tuning = _CONSUMING | {
        # With the first batch of a fetch, which comes whatever its size, these bound its memory.
        "queued.max.messages.kbytes": 4096,
        "fetch.max.bytes": 4 * 1024 * 1024,
        "fetch.wait.max.ms": 1000,  # A record ends the wait at once.
    }
    return _build(Consumer, settings, tuning, _membership(group) | {"auto.offset.reset": "error"} | fixed)


def _membership(group: str) -> dict[str, Any]:
    return {
        "group.id": group,
        # cooperative-sticky evens out only the total, and leaves a joiner the idle topics.
        "partition.assignment.strategy": "roundrobin",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",
    }


def new_admin(settings: Settings) -> AdminClient:
    # To librdkafka it is a producer, and this property of the relay's would be refused without idempotence.
    return _build(AdminClient, settings, {}, {"enable.gapless.guarantee": False})


def _build(
    client: Callable[[dict[str, Any]], Client],
    settings: Settings,
    tuning: dict[str, Any],
    fixed: dict[str, Any],
) -> Client:
    settings.require("kafka_bootstrap_servers")
    # Variable names cannot hold dots.
    passed = {name.replace("_", "."): value for name, value in settings.kafka.items()}
    ours = {
        "bootstrap.servers": settings.kafka_bootstrap_servers,
        "allow.auto.create.topics": False,
        "logger": logging.getLogger("kafka"),
    }
    try:
        return client(_COMMON | tuning | passed | fixed | ours)
    except KafkaException as error:
        raise SettingError(f"LLMSPOOL_KAFKA: {error.args[0].str()}") from None
