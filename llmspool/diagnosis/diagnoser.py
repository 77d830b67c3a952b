"""Gathers the evidence and applies the rules. It answers in seconds, whatever is down."""

import asyncio
import time
from collections import deque
from typing import Any, NamedTuple

from llmspool.diagnosis import failures, readings
from llmspool.diagnosis.evidence import Evidence, KafkaEvidence, PipelineEvidence
from llmspool.diagnosis.findings import Diagnosis
from llmspool.diagnosis.kafka_survey import survey_kafka
from llmspool.diagnosis.model_activity import read_models
from llmspool.diagnosis.rules.ranking import judge
from llmspool.pipelines.control import read_overview
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.spool import Spool

DEFAULT_WINDOW_SECONDS, LONGEST_WINDOW_SECONDS = 300, 3600
PATIENCE_SECONDS = 6
SHARE_SURVEY_SECONDS = 2
# Groups commit every five seconds by default, so two looks that are closer than this show no rate.
SHORTEST_GAP_SECONDS, LONGEST_GAP_SECONDS = 10, 900


class _Look(NamedTuple):
    at: float
    groups: dict[str, tuple[int, int]]  # The sum of each one's offsets, and its lag.


class Diagnoser:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._survey: asyncio.Task[KafkaEvidence] | None = None
        self._surveyed_at = 0.0
        self._looks: deque[_Look] = deque(maxlen=2)

    async def diagnose(self, window: float = DEFAULT_WINDOW_SECONDS) -> Diagnosis:
        settings = self._spool.settings
        if self._survey is None or (
            self._survey.done() and time.monotonic() - self._surveyed_at > SHARE_SURVEY_SECONDS
        ):
            self._survey = asyncio.create_task(self._survey_kafka(window))
        survey, stored = self._survey, asyncio.create_task(self._read_database(window))
        # Neither is cancelled: that needs a server that answers. Each has a time limit of its own.
        await asyncio.wait([survey, stored], timeout=PATIENCE_SECONDS)
        too_slow = f"It gave no full answer within {PATIENCE_SECONDS} s."
        evidence = Evidence(
            window_seconds=window,
            wait_seconds=settings.diagnosis_wait_seconds,
            slow_call_seconds=settings.diagnosis_slow_call_seconds,
            kafka=survey.result() if survey.done() else KafkaEvidence(error=too_slow),
            **(stored.result() if stored.done() else {"database_error": too_slow}),
        )
        return Diagnosis(findings=judge(evidence), evidence=evidence)

    async def _read_database(self, window: float) -> dict[str, Any]:
        spool, db = self._spool, self._spool.db
        try:
            return {
                "relays": await readings.read_relays(db),
                "workers": await readings.read_workers(db),
                "outbox": await readings.read_outbox(db),
                "queues": await readings.read_backlogs(spool),
                "models": await read_models(spool, window),
                "webhooks": await readings.read_webhook_backlog(spool),
                "webhooks_per_second": await failures.read_webhook_rate(db),
                "receivers": await failures.read_receivers(db, window),
                "dead_letters": await readings.read_dead_letters(db),
                "new_dead_letters": await failures.read_new_dead_letters(db, window),
                "pipelines": await self._read_pipelines(),
            }
        except DATABASE_AWAY as error:
            return {"database_error": str(error).partition("\n")[0]}

    async def _read_pipelines(self) -> list[PipelineEvidence]:
        found = []
        for pipeline in self._spool.topics.pipelines.values():
            seen = await read_overview(self._spool.db, pipeline)
            facts = seen.model_dump(include={"name", "group", "state", "lag"})
            reason = seen.waiting.reason if seen.waiting else None
            found.append(PipelineEvidence(**facts, waits_for=reason, optional=pipeline.optional))
        return found

    async def _survey_kafka(self, window: float) -> KafkaEvidence:
        settings = self._spool.settings
        groups = [*(each.group for each in self._spool.topics.pipelines.values()), *settings.diagnosis_groups]
        found = await asyncio.to_thread(survey_kafka, settings, self._spool.topics, groups, window)
        self._surveyed_at = time.monotonic()
        self._add_rates(found, self._surveyed_at)
        return found

    def _add_rates(self, found: KafkaEvidence, now: float) -> None:
        groups = [group for group in found.other_groups if not group.error]
        look = _Look(now, {each.name: (sum(part.committed for part in each.partitions), each.lag) for each in groups})
        earlier = [each for each in self._looks if SHORTEST_GAP_SECONDS <= now - each.at <= LONGEST_GAP_SECONDS]
        for group in groups:
            if earlier and (before := earlier[-1].groups.get(group.name)):
                seconds, (read, lag) = now - earlier[-1].at, look.groups[group.name]
                group.read_per_second = round((read - before[0]) / seconds, 3)
                group.lag_change_per_second = round((lag - before[1]) / seconds, 3)
        if not self._looks or now - self._looks[-1].at >= SHORTEST_GAP_SECONDS:
            self._looks.append(look)
