"""Pipelines, and the other consumer groups that the operator wants watched."""

from collections.abc import Iterator

from llmspool.diagnosis.evidence import Evidence, Group
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules.wording import counted, listed, rate

_TO_UNBLOCK = {
    "tenant_cap": "Its tenant is at its cap on unfinished tasks: clear that backlog, or raise `max_unfinished`.",
    "no_tenant": "Create its tenant with `llmspool tenants create`.",
    "not_allowed": "Allow its tenant the model and the lane with `llmspool tenants update`.",
    "no_source": "Create its source topic, or correct the name.",
    "kafka_rights": "Grant the rights that `llmspool topics --check` finds missing.",
    "kafka": "Check the brokers.",
    "schema_registry": "Check the Schema Registry, and the workers' access to it.",
    "object_store": "Check the object store, and the workers' access to it.",
}


def pipelines(evidence: Evidence) -> Iterator[Finding]:
    groups = {group.name: group for group in evidence.kafka.other_groups}
    for pipeline in evidence.pipelines:
        group, name = groups.get(pipeline.group), pipeline.name
        facts = _facts(group) if group else []
        if pipeline.state == "paused":
            yield Finding(
                cause="paused",
                summary=f"Pipeline {name} is paused.",
                evidence=["An admin paused it. Its records wait, for as long as their topic keeps them.", *facts],
                next_step=f"When it may run again: `llmspool pipeline resume {name}`.",
                more_workers="No: none would read it.",
                subject=name,
            )
        elif not evidence.live_workers:
            continue
        elif (reason := pipeline.waits_for) and (pipeline.lag or facts or not pipeline.optional):
            yield Finding(
                cause="pipeline_stuck",
                summary=f"Pipeline {name} is not reading its source.",
                evidence=[f"The workers give the reason {reason}.", *facts],
                next_step=f"{_TO_UNBLOCK.get(reason, 'Read the log of a worker.')} See `llmspool pipeline list`.",
                more_workers="No: they would stop at the same place.",
                subject=name,
            )
        elif group and group.overdue:
            stuck = _stands_still(group)
            yield Finding(
                cause="pipeline_stuck" if stuck else "pipeline_behind",
                summary=f"Pipeline {name} {'is not reading' if stuck else 'is behind on'} its source.",
                evidence=facts,
                next_step="See `llmspool pipeline list` and the workers' logs. Check that their config has it.",
                more_workers="No: they would stop at the same place." if stuck else _room_for_members(group),
                seconds_to_drain=_seconds_to_drain(group),
                subject=name,
            )


def other_groups(evidence: Evidence) -> Iterator[Finding]:
    ours = {pipeline.group for pipeline in evidence.pipelines}
    for group in evidence.kafka.other_groups:
        if group.error and group.name not in ours:
            yield Finding(
                cause="group_unseen",
                summary=f"The consumer group {group.name} could not be looked at.",
                evidence=[f"Kafka said: {group.error}"],
                next_step="Check its name in LLMSPOOL_DIAGNOSIS_GROUPS, and grant Describe on it and its topics.",
                subject=group.name,
            )
        elif group.overdue and group.name not in ours:
            stuck = _stands_still(group)
            yield Finding(
                cause="group_stuck" if stuck else "group_behind",
                summary=f"The consumer group {group.name} {'is not reading' if stuck else 'is behind'}.",
                evidence=_facts(group),
                next_step="Check that its consumers are running, and what they wait for.",
                more_workers=None if stuck and group.members else _room_for_members(group),
                seconds_to_drain=_seconds_to_drain(group),
                subject=group.name,
            )


def _stands_still(group: Group) -> bool:
    return not group.members or group.read_per_second == 0


def _facts(group: Group) -> list[str]:
    behind = sorted((each for each in group.partitions if each.lag), key=lambda each: -each.lag)
    if not behind:
        return []
    return [
        f"Lag: {group.lag:,}, in {listed(f'{each.topic}[{each.partition}] {each.lag:,}' for each in behind)}.",
        f"The group is {group.state.replace('_', ' ')}, with {counted(group.members, 'member')}.",
        "Diagnose again in ten seconds to see its rate."
        if group.read_per_second is None
        else f"It reads {rate(group.read_per_second)}.",
    ]


def _room_for_members(group: Group) -> str:
    if group.members >= len(group.partitions):
        return "No: the group has a member for each partition already."
    return f"They may: the group's {counted(len(group.partitions), 'partition')} have room for more members."


def _seconds_to_drain(group: Group) -> float | None:
    change = group.lag_change_per_second or 0
    return round(group.lag / -change, 1) if change < 0 else None
