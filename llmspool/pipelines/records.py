"""A source's record, and what can become of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import Message
from msgspec import Struct

from llmspool.jobs.outcomes import Origin
from llmspool.refusals import Unavailable
from llmspool.tasks.admission import NewTask
from llmspool.tasks.unreadable import BornFailed
from llmspool.tenants.tenant import Tenant

Outcome = NewTask | BornFailed | None  # None: it is passed over, as the pipeline asks.


class Record(Struct):
    origin: Origin
    value: bytes | None
    key: bytes | None = None
    headers: Mapping[str, Any] = {}
    timestamp: int = 0


class Terms(NamedTuple):
    """What PostgreSQL contributes to making tasks of records."""

    tenant: Tenant
    secret: bytes


class Blocked(Unavailable):
    """The pipeline must wait, and no record is at fault."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def record_of(topic: str, message: Message) -> Record:
    try:
        headers = dict(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # A header's name is not UTF-8.
        headers = {}
    origin = Origin(topic, message.partition(), message.offset())  # type: ignore[arg-type]
    return Record(origin, message.value(), message.key(), headers, message.timestamp()[1])


def refused(task: NewTask, refusal: Exception) -> BornFailed:
    assert task.origin
    return BornFailed(
        task.origin,
        str(refusal),
        external_id=task.external_id,
        callback_topic=task.callback_topic,
        callback=task.callback,
        traceparent=task.traceparent,
    )
