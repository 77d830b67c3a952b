"""The state of the whole spool. Every API and relay shows the same, so it stays in sight while one role is down."""

import asyncio
from collections import Counter
from functools import partial
from typing import get_args

from llmspool.diagnosis.readings import read_backlogs, read_dead_letters, read_outbox, read_webhook_backlog
from llmspool.kafka.offsets import GroupObserver
from llmspool.models.overview import read_overview
from llmspool.pipelines import control
from llmspool.spool import Spool
from llmspool.telemetry.instruments import Gauge, Labels, Readings
from llmspool.telemetry.metrics import TASK_ERRORS, error_label
from llmspool.telemetry.scrape import Reader, Source

MODEL_STATES = (
    "ready",
    "capacity",
    "rate_limit",
    "spending_cap",
    "paused",
    "provider_outage",
    "provider_auth",
    "provider_quota",
)
_QUEUE = ("queue", "lane", "model")

BACKLOG = Gauge("backlog", "Unfinished jobs: running, due, or waiting for a time or their turn.", *_QUEUE, "state")
OLDEST = Gauge("backlog_oldest_seconds", "How long the oldest due job has waited for a worker.", *_QUEUE)
OUTBOX = Gauge("outbox_due", "Outbox rows that are due and not yet published.")
OUTBOX_OLDEST = Gauge("outbox_oldest_seconds", "How long the oldest of those has been due.")
OPEN_DEAD_LETTERS = Gauge("dead_letters_open", "Failed tasks not yet requeued or dismissed.", "model", "error_type")
LAG = Gauge("consumer_lag", "Messages beyond the workers' committed offsets.", "topic")
MODEL_STATE = Gauge("model_state", "1 for the state that the model is in.", "model", "state")
SPENT = Gauge("model_spent", "Spent in the present period, possibly billed calls included.", "model")
SPENDING_CAP = Gauge("model_spending_cap", "The most that may be spent in a period.", "model")
PIPELINE_STATE = Gauge("pipeline_state", "1 for the state that the pipeline is in.", "pipeline", "state")
PIPELINE_LAG = Gauge("pipeline_lag", "Source records still to be read, as workers last saw.", "pipeline")
PIPELINE_BLOCKED = Gauge("pipeline_blocked", "1 while the pipeline waits for something to be mended.", "pipeline")


def shared_sources(spool: Spool, *, with_spending: bool) -> list[Source]:
    readers: dict[str, Reader] = {"spool": partial(_read_spool, spool, with_spending)}
    if spool.settings.kafka_bootstrap_servers:  # The API can do without.
        readers["lag"] = _Lag(spool).read
    return [Source(name, read, spool.settings.metrics_cache_seconds) for name, read in readers.items()]


async def _read_spool(spool: Spool, with_spending: bool) -> Readings:
    """One reading after another, so that a scrape takes one connection from the work."""
    outbox = await read_outbox(spool.db)
    readings: Readings = {OUTBOX: {(): outbox.due}, OUTBOX_OLDEST: {(): outbox.oldest_due_seconds}}
    readings |= await _read_backlog(spool) | await _read_dead_letters(spool) | await _read_models(spool)
    readings |= await _read_pipelines(spool)
    return {gauge: each for gauge, each in readings.items() if with_spending or gauge not in (SPENT, SPENDING_CAP)}


async def _read_backlog(spool: Spool) -> Readings:
    readings: Readings = {BACKLOG: {}, OLDEST: {}}
    for each in [*await read_backlogs(spool), await read_webhook_backlog(spool)]:
        queue = each.queue, each.lane if each.model else "", each.model
        for state, count in ("running", each.running), ("due", each.due), ("later", max(each.queued - each.due, 0)):
            readings[BACKLOG][(*queue, state)] = count
        readings[OLDEST][queue] = each.oldest_due_seconds
    return readings


async def _read_dead_letters(spool: Spool) -> Readings:
    counts: dict[Labels, float] = {("", "unreadable_message"): 0}  # So that none reads as 0, and not as no data.
    for each in await read_dead_letters(spool.db):
        labels = each.model or "", error_label(each.error_type, (*TASK_ERRORS, "unreadable_message"))
        counts[labels] = counts.get(labels, 0) + each.count
    return {OPEN_DEAD_LETTERS: counts}


async def _read_models(spool: Spool) -> Readings:
    models = [await read_overview(spool, name) for name in spool.settings.models]
    return {
        MODEL_STATE: {(each.name, state): state == each.state for each in models for state in MODEL_STATES},
        SPENT: {(each.name,): each.spent for each in models},
        SPENDING_CAP: {(each.name,): each.spending_cap for each in models if each.spending_cap is not None},
    }


async def _read_pipelines(spool: Spool) -> Readings:
    readings: Readings = {PIPELINE_STATE: {}, PIPELINE_LAG: {}, PIPELINE_BLOCKED: {}}
    for pipeline in spool.topics.pipelines.values():
        overview = await control.read_overview(spool.db, pipeline)
        for state in get_args(control.State):
            readings[PIPELINE_STATE][pipeline.name, state] = state == overview.state
        readings[PIPELINE_LAG][(pipeline.name,)] = overview.lag
        reason = overview.waiting and overview.waiting.reason
        readings[PIPELINE_BLOCKED][(pipeline.name,)] = bool(
            reason and not (reason == "tenant_cap" or pipeline.is_unused_for(reason))
        )
    return readings


class _Lag:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._workers: GroupObserver | None = None  # A process that nobody scrapes does not connect for this.

    async def read(self) -> Readings:
        topics = self._spool.topics
        self._workers = self._workers or GroupObserver(self._spool.settings, topics.worker_group)
        lag = Counter[Labels]()
        for (topic, _), behind in (await asyncio.to_thread(self._workers.lag, topics.consumed)).items():
            lag[(topic,)] += behind
        return {LAG: dict(lag)}
