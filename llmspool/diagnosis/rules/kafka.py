"""Trouble in Kafka, or on the way into and out of it."""

import re
from collections.abc import Iterator

from llmspool.diagnosis.evidence import Evidence, PartitionEvidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.presence import SILENT_SECONDS
from llmspool.diagnosis.rules.roles import NOT_REACHING_WORKERS, outbox_fact
from llmspool.diagnosis.rules.wording import MOST_LISTED, counted, duration, listed

STORM_REBALANCES, STORM_SECONDS, CALM_SECONDS = 6, 120, 30
SETTLING_SECONDS = 5  # After a rebalance, the workers' reports disagree for a moment.
_SEVERE = re.compile(r"\b(ERROR|FATAL)\b")


def kafka_down(evidence: Evidence) -> Iterator[Finding]:
    """The relays' word counts most: the API needs no way to Kafka, and may have none."""
    relays, error = evidence.live_relays, evidence.kafka.error
    if any(relay.kafka_silent_seconds < SILENT_SECONDS for relay in relays):
        return
    if not relays and not (error and evidence.kafka.configured):
        return
    facts = [f"Asking from here failed: {error}" if error else "It does answer the process that made this diagnosis."]
    if relays:
        facts.append(f"No relay has heard from it for {duration(min(each.kafka_silent_seconds for each in relays))}.")
    yield Finding(
        cause="kafka_down",
        summary=f"{'Kafka does not answer' if error else 'No relay can reach Kafka'}. Tasks wait, and are safe.",
        evidence=facts if evidence.database_error else [*facts, outbox_fact(evidence)],
        next_step="Check the brokers at KAFKA_BOOTSTRAP_SERVERS, then the network, TLS and SASL settings: the relay's "
        "log has each broker's reason. Work resumes by itself.",
        more_workers=NOT_REACHING_WORKERS,
    )


def outbox_refused(evidence: Evidence) -> Iterator[Finding]:
    if refused := evidence.outbox.refused:
        facts = [f"Refused again and again: {counted(count, 'message')} for {name}." for name, count in refused.items()]
        if missing := [name for name in evidence.kafka.missing_topics if name in refused]:
            facts.append(f"Missing, or hidden from this Kafka user: {listed(missing)}.")
        yield Finding(
            cause="outbox_refused",
            summary=f"Kafka refuses the messages for {listed(refused)}. They wait in the outbox.",
            evidence=facts,
            next_step="Create the topic, or grant Write on it. For llmspool's own, `llmspool topics --check` says "
            "which, and `llmspool migrate` creates them. The relay logs Kafka's reason as `kafka refused messages`.",
            more_workers="No: workers do not write to Kafka.",
        )


def rebalance_storm(evidence: Evidence) -> Iterator[Finding]:
    seconds = min(STORM_SECONDS, evidence.window_seconds)
    recent = max(
        ([ago for ago in each.rebalances if ago < seconds] for each in evidence.live_workers), key=len, default=[]
    )
    if len(recent) >= STORM_REBALANCES and min(recent) < CALM_SECONDS:
        yield Finding(
            cause="rebalance_storm",
            summary="The workers' group keeps rebalancing, and reads nothing while it does.",
            evidence=[f"{len(recent)} rebalances in {duration(max(recent))}, the last {duration(min(recent))} ago."],
            next_step="Unless a rollout is under way, find the member that keeps joining and leaving: a worker in a "
            "crash loop, an autoscaler, or another program that uses the group's name.",
            more_workers="No: each one that joins causes another rebalance.",
        )


def partition_stuck(evidence: Evidence) -> Iterator[Finding]:
    """Lag alone proves nothing, since one slow call holds its partition's committed offset back."""
    workers, group = evidence.live_workers, evidence.kafka.workers
    facts = [f"Without a leader: {listed(evidence.kafka.leaderless)}."] if evidence.kafka.leaderless else []
    steps = ["Bring back the broker that holds it."] if facts else []
    stuck = []
    if group and workers and all(worker.settled_seconds >= SETTLING_SECONDS for worker in workers):
        stuck = [found for each in group.partitions if (found := _why_unread(evidence, each))]
    if count := len(stuck) + len(evidence.kafka.leaderless):
        yield Finding(
            cause="partition_stuck",
            summary=f"Nobody is reading {counted(count, 'partition')}. The tasks there wait.",
            evidence=[*facts, *(fact for fact, _ in stuck[:MOST_LISTED])],
            next_step=" ".join([*steps, *dict.fromkeys(step for _, step in stuck[:MOST_LISTED])]),
            more_workers="No: a partition has one reader, and a new worker would only move the trouble.",
        )


def _why_unread(evidence: Evidence, partition: PartitionEvidence) -> tuple[str, str] | None:
    topic, number = partition.topic, partition.partition
    owner = next((each for each in evidence.workers if each.alive and number in each.positions.get(topic, ())), None)
    read_up_to = max(partition.committed, owner.positions[topic][number] if owner else 0)
    if read_up_to >= partition.committed + partition.overdue:
        return None
    unread = f"{topic}[{number}] has {counted(partition.committed + partition.lag - read_up_to, 'unread message')}"
    if owner:
        if (idle := owner.idle_seconds.get(topic, {}).get(number, 0)) < evidence.wait_seconds:
            return None
        return f"{unread}, and worker {owner.name} has read none for {duration(idle)}.", f"Restart {owner.name}."
    if partition.member:
        return (
            f"{unread}. Kafka gave it to the client {partition.member}, which is not a working llmspool worker.",
            f"Stop the client {partition.member}, or give it a consumer group of its own.",
        )
    return (
        f"{unread}, and Kafka has given it to nobody.",
        "Read a worker's log, and check its models, lanes and rights: `llmspool topics --check`.",
    )


def under_replicated(evidence: Evidence) -> Iterator[Finding]:
    if partitions := (kafka := evidence.kafka).under_replicated:
        gone = [broker for broker in kafka.lagging_brokers if broker not in kafka.brokers]
        yield Finding(
            cause="under_replicated",
            summary=f"Kafka is short of replicas for {counted(len(partitions), 'partition')}. "
            "Losing another broker may stop the work.",
            evidence=[
                f"Under-replicated: {listed(partitions)}.",
                f"Brokers out of sync: {listed(kafka.lagging_brokers)}. Of those, offline: {listed(gone) or 'none'}.",
            ],
            next_step="Start that broker again, or check its disk and network. Restart no other until it is in sync.",
            more_workers="No: the trouble is in Kafka.",
        )


def broker_errors(evidence: Evidence) -> Iterator[Finding]:
    if severe := [line for line in evidence.kafka.broker_logs if _SEVERE.search(line)]:
        yield Finding(
            cause="broker_errors",
            summary="Kafka's brokers are logging errors.",
            evidence=[f"Logged: {line}" for line in severe[-3:]],
            next_step="Read the brokers' logs around these lines.",
        )
