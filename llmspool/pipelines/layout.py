"""Which pipeline reads and writes which topic, and the arrangements that are refused."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from llmspool.settings import SettingError, Settings
from llmspool.settings.pipelines import SUBMIT, PipelineSettings, Start


class Pipeline(NamedTuple):
    name: str
    source: str
    group: str
    tenant: str
    start: Start
    output: str
    config: PipelineSettings | None = None  # The built-in one has none.
    optional: bool = False  # Nobody asked for it, so its topics and rights may be missing.

    def is_unused_for(self, waiting_reason: str) -> bool:
        """Few deployments use the submit topic, and it need not exist."""
        return self.optional and waiting_reason in ("no_source", "kafka_rights")

    @property
    def outputs(self) -> list[str]:
        routes = self.config.routes if self.config else []
        return list(dict.fromkeys([self.output, *(route.topic for route in routes)]))

    @property
    def topics(self) -> list[str]:
        return [self.source, *self.outputs]


def pipelines_of(settings: Settings, submit: str, results: str) -> dict[str, Pipeline]:
    groups = f"{settings.topic_prefix}.pipeline"
    pipelines = [
        Pipeline(
            name, each.source, each.group or f"{groups}.{name}", each.tenant, each.start, each.output or results, each
        )
        for name, each in settings.pipelines.items()
    ]
    if settings.submit_enabled:
        group = settings.submit_group or f"{groups}.{SUBMIT}"
        optional = not (settings.submit_topic or settings.message_types)
        pipelines.insert(
            0, Pipeline(SUBMIT, submit, group, settings.submit_tenant, "earliest", results, None, optional)
        )
    return {each.name: each for each in pipelines}


def check_layout(pipelines: Mapping[str, Pipeline], internal: Collection[str], worker_group: str) -> None:
    groups = {worker_group}
    for name, each in pipelines.items():
        if own := [topic for topic in (each.topics if each.config else each.outputs) if topic in internal]:
            where = f"pipelines.{name}" if each.config else "LLMSPOOL_RESULTS_TOPIC"
            raise SettingError(f"{where}: {own[0]} is one of llmspool's own topics")
        if each.group in groups:
            where = f"pipelines.{name}.group" if each.config else "LLMSPOOL_SUBMIT_GROUP"
            raise SettingError(f"{where}: {each.group} is taken; each pipeline needs a group of its own")
        groups.add(each.group)
    feeders = {
        name: [other.name for other in pipelines.values() if each.source in other.outputs]
        for name, each in pipelines.items()
    }
    try:
        TopologicalSorter(feeders).prepare()
    except CycleError as error:
        path = " -> ".join(f"{pipelines[name].source} -> {name}" for name in error.args[1][:-1])
        raise SettingError(
            f"pipelines: these form a loop, which would pay for calls without end: "
            f"{path} -> {pipelines[error.args[1][0]].source}"
        ) from None
