"""Puts the findings in order: what stops everything, then what holds tasks up, then what needs a look."""

from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules import groups, kafka, models, outcomes, roles
from llmspool.diagnosis.rules.load import Load


def judge(evidence: Evidence) -> list[Finding]:
    if evidence.database_error:
        return [*roles.postgres_down(evidence), *kafka.kafka_down(evidence)]
    # Each of these leaves the later stages idle, and would make them look guilty.
    kafka_down = list(kafka.kafka_down(evidence))
    stoppages = [*kafka_down, *roles.relay_down(evidence), *roles.no_workers(evidence)]
    if not kafka_down:
        stoppages += [
            *kafka.outbox_refused(evidence),
            *kafka.rebalance_storm(evidence),
            *kafka.partition_stuck(evidence),
            *roles.relay_behind(evidence),
        ]
    loads = sorted((Load.of(model, evidence) for model in evidence.models), key=lambda load: -load.due)
    by_model = [(load, finding) for load in loads for finding in models.judge_model(load, explained=bool(stoppages))]
    return [
        *stoppages,
        *(finding for load, finding in by_model if load.due),
        *models.set_aside(evidence),
        *groups.pipelines(evidence),
        *outcomes.receivers(evidence, explained=bool(stoppages)),
        *(finding for load, finding in by_model if not load.due),
        *outcomes.dead_letters(evidence),
        *kafka.under_replicated(evidence),
        *kafka.broker_errors(evidence),
        *groups.other_groups(evidence),
        *roles.process_lost(evidence),
    ]
