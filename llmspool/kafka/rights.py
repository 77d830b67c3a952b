"""The ACLs that llmspool needs, and which of them Kafka withholds. Read and Write each imply Describe."""

import time
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from llmspool.kafka.clients import new_admin
from llmspool.kafka.provisioning import TIMEOUT_SECONDS, read_cluster
from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, Settings

DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
# A cluster sets up its coordinators when it is first asked about a group.
_COORDINATOR_NOT_READY = (
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
)


class Need(NamedTuple):
    resource: Literal["topic", "group"]
    name: str
    operations: tuple[str, ...]
    purpose: str
    optional: bool = False


def needs(topics: Topics) -> list[Need]:
    def carried_by(topic: str) -> Iterator[str]:
        for queue in topics.queues:
            jobs = queue.name if queue is topics.webhook_queue else f"{queue.name} tasks".lstrip()
            if topic == queue.topic:
                yield jobs
            if topic == queue.retry_topic:
                yield f"retries of {jobs}"

    wanted = [
        *(Need("topic", topic, ("Read", "Write"), ", ".join(carried_by(topic))) for topic in topics.consumed),
        Need("topic", topics.dead_letters, ("Write",), "dead letters"),
        *(Need("topic", topic, ("Write",), "the findings of diagnoses") for topic in topics.findings),
        Need("group", topics.worker_group, ("Read",), "the workers"),
    ]
    for each in topics.pipelines.values():
        title = f"the pipeline {each.name}" if each.config else "submitting by Kafka"
        wanted.append(Need("topic", each.source, ("Read",), title, each.optional))
        wanted += [Need("topic", topic, ("Write",), f"results of {title}", each.optional) for topic in each.outputs]
        wanted.append(Need("group", each.group, ("Read",), title, each.optional))
    merged: dict[tuple[str, str], Need] = {}
    for need in wanted:
        if (first := merged.setdefault(need[:2], need)) != need:
            operations = tuple(sorted({*first.operations, *need.operations}))
            purpose, optional = f"{first.purpose}, {need.purpose}", first.optional and need.optional
            merged[need[:2]] = Need(need.resource, need.name, operations, purpose, optional)
    return list(merged.values())


def find_missing(settings: Settings, *, optional: bool = False) -> list[str]:
    """One line for each topic or right that is missing. It produces nothing and joins no group."""
    wanted = [need for need in needs(Topics(settings)) if need.optional == optional]
    admin = new_admin(settings)
    read_cluster(admin)
    return [f"{need.resource} {need.name}: {fault}" for need in wanted if (fault := _fault(admin, need))]


def _fault(admin: AdminClient, need: Need) -> str | None:
    try:
        granted = {operation.name for operation in _describe(admin, need).authorized_operations or ()}
    except KafkaException as error:
        cause: KafkaError = error.args[0]
        if cause.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return "does not exist"
        if cause.code() not in DENIED:
            raise SettingError(f"Kafka would not describe the {need.resource} {need.name}: {cause.str()}") from None
        hidden = ", so Kafka does not say whether it exists" if need.resource == "topic" else ""
        return f"no right to {' or '.join(need.operations)}{hidden}"
    withheld = [operation for operation in need.operations if operation.upper() not in granted]
    return f"no right to {' or '.join(withheld)}" if withheld else None


def _describe(admin: AdminClient, need: Need) -> Any:
    options: dict[str, Any] = {"include_authorized_operations": True, "request_timeout": TIMEOUT_SECONDS}
    if need.resource == "topic":
        return admin.describe_topics(TopicCollection([need.name]), **options)[need.name].result()
    give_up_at = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return admin.describe_consumer_groups([need.name], **options)[need.name].result()
        except KafkaException as error:
            if error.args[0].code() not in _COORDINATOR_NOT_READY or time.monotonic() > give_up_at:
                raise
            time.sleep(0.2)
