"""Looks at Kafka: its brokers and replicas, and how far each group has come. It joins no group, and writes nothing."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import KafkaException

from llmspool.diagnosis.broker_logs import read_broker_logs
from llmspool.diagnosis.evidence import Group, KafkaEvidence, PartitionEvidence
from llmspool.diagnosis.presence import SILENT_SECONDS
from llmspool.kafka.clients import new_admin
from llmspool.kafka.offsets import GroupObserver, Partition
from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, Settings

TIMEOUT_SECONDS = 2
OFFSETS_TOPIC = "__consumer_offsets"
MOST_PARTITIONS = 5000  # Asked about for a group whose topics are not known.


def survey_kafka(settings: Settings, topics: Topics, other_groups: Sequence[str], window: float) -> KafkaEvidence:
    """Blocks. Its clients are new each time, so none has a stale idea of the cluster."""
    try:
        admin = new_admin(settings)
        cluster = admin.list_topics(timeout=TIMEOUT_SECONDS)
    except SettingError as error:
        return KafkaEvidence(configured=False, error=str(error))
    except KafkaException as error:
        return KafkaEvidence(error=f"No broker answered within {TIMEOUT_SECONDS} s: {error.args[0].str()}.")

    partitions = {
        (name, number): partition
        for name, topic in sorted(cluster.topics.items())
        for number, partition in sorted(topic.partitions.items())
    }
    ours = {key: each for key, each in partitions.items() if key[0] in (*topics.all, OFFSETS_TOPIC)}
    led = [key for key, each in partitions.items() if each.leader >= 0 and key[0] != OFFSETS_TOPIC]
    found = KafkaEvidence(
        brokers=sorted(cluster.brokers),
        missing_topics=[name for name in topics.all if (name, 0) not in partitions],
        leaderless=[f"{name}[{number}]" for (name, number), each in ours.items() if each.leader < 0],
        under_replicated=[
            f"{name}[{number}]" for (name, number), each in ours.items() if len(each.isrs) < len(each.replicas)
        ],
        lagging_brokers=sorted({broker for each in ours.values() for broker in {*each.replicas} - {*each.isrs}}),
    )
    names = list(dict.fromkeys((topics.worker_group, *other_groups)))
    described = admin.describe_consumer_groups(names, request_timeout=TIMEOUT_SECONDS)
    with ThreadPoolExecutor(len(names) + 1) as threads:
        consumed = [key for key in led if key[0] in topics.consumed]
        workers = threads.submit(_survey_group, settings, names[0], described[names[0]], consumed, True)
        others = [threads.submit(_survey_group, settings, name, described[name], led, False) for name in names[1:]]
        if log_topic := settings.diagnosis_log_topic:
            try:
                found.broker_logs = read_broker_logs(settings, [key for key in led if key[0] == log_topic], window)
            except KafkaException as error:
                found.broker_logs_error = f"{log_topic}: {error.args[0].str()}"
    found.workers, found.other_groups = workers.result(), [each.result() for each in others]
    return found


def _survey_group(
    settings: Settings, name: str, described: Future[Any], partitions: list[Partition], reads_all: bool
) -> Group:
    # A worker's position is as old as its last report, so anything newer may have been read since.
    written_before = time.time() - max(settings.diagnosis_wait_seconds, SILENT_SECONDS + 1)
    try:
        description = described.result()
        members = {
            (each.topic, each.partition): f"{member.client_id} at {member.host.lstrip('/')}"
            for member in description.members
            for each in (member.assignment.topic_partitions if member.assignment else ())
        }
        with contextlib.closing(GroupObserver(settings, name)) as observer:
            if not reads_all:
                partitions = observer.begun(sorted(partitions, key=lambda key: key not in members)[:MOST_PARTITIONS])
            standing = observer.standing(partitions, written_before)
    except KafkaException as error:
        return Group(name=name, state="unknown", error=error.args[0].str())
    return Group(
        name=name,
        state=description.state.name.lower(),
        members=len(description.members),
        partitions=[
            PartitionEvidence(
                topic=key[0],
                partition=key[1],
                committed=progress.next_unread,
                lag=progress.end - progress.next_unread,
                overdue=max(old_end - progress.next_unread, 0),
                member=members.get(key),
            )
            for key, (progress, old_end) in sorted(standing.items())
        ],
    )
