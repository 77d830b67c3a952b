"""The thread that reads one pipeline's source and makes tasks of it. Whatever holds it up, it holds up no other."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Coroutine
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.admin import AdminClient

from llmspool.kafka.clients import new_source_consumer
from llmspool.pipelines import control, intake, marks, sources
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Blocked
from llmspool.pipelines.shaper import Shaper, new_shaper
from llmspool.refusals import Unavailable
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.spool import Spool
from llmspool.telemetry import log
from llmspool.tenants.load import room_of
from worker.ingest.subscription import BATCH, Subscription

Result = TypeVar("Result")

POLL_SECONDS = 0.5
PACE_SECONDS = 0.02  # Between batches that are not full, so that a steady trickle does not cost a commit a record.
COMMIT_SECONDS = 1
REPORT_SECONDS = 3
# Before the next try, by the reason for waiting. Kafka logs each refusal.
RETRY_SECONDS = {"tenant_cap": 0.1, "paused": 0.5, "kafka_rights": 5}


class Reader:
    def __init__(
        self, spool: Spool, pipeline: Pipeline, admin: AdminClient, go: threading.Event, stopping: threading.Event
    ) -> None:
        self.pipeline = pipeline
        self.tried_to_start = asyncio.Event()
        self._spool = spool
        self._admin = admin
        self._go = go
        self._stopping = stopping
        self._loop = asyncio.get_running_loop()
        self._topic_id: str | None = None
        self._blocked: Blocked | None = None
        self._reported: str | None = None  # The reason for waiting.
        self._report_at = 0.0
        self._logged: tuple[str | None, float] = (None, 0)
        if pipeline.config:
            self._shaper  # noqa: B018  # A wrong setting stops the worker now.

    @cached_property
    def _shaper(self) -> Shaper:
        return new_shaper(self._spool, self.pipeline, self._loop)

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._read_topic()
            except Exception as error:
                if self._stopping.is_set():
                    return
                self._blocked = self._explain(error)
                self._announce_try()
                with contextlib.suppress(Exception):
                    self._report()
                self._stopping.wait(RETRY_SECONDS.get(self._blocked.reason, 1))

    def _read_topic(self) -> None:
        """Returns when the topic is no longer the same: a running consumer would skip the new one's first records."""
        db, pipeline = self._spool.db, self.pipeline
        started = self._call(marks.has_started(db, pipeline))
        if (topic := sources.describe(self._admin, pipeline.source)) is None:
            if not started:  # Whatever it comes to hold is new.
                self._call(marks.start(db, pipeline, "", {}))
            raise Blocked("no_source", f"The topic {pipeline.source} does not exist.")
        if self._topic_id not in (None, topic.id):
            log.warning("topics were recreated, and are read from their start", topics=[pipeline.source])
        self._topic_id = topic.id
        with contextlib.closing(new_source_consumer(self._spool.settings, pipeline.group)) as consumer:
            if started:
                sources.committed(consumer, pipeline.source, [0])  # Proves the right to the group.
            else:
                self._call(marks.start(db, pipeline, topic.id, sources.starting_offsets(consumer, pipeline, topic)))
            self._blocked, self._report_at = None, 0
            self._announce_try()
            self._go.wait()
            self._consume(consumer, topic.id)

    def _consume(self, consumer: Consumer, topic_id: str) -> None:
        db, pipeline = self._spool.db, self.pipeline
        subscription = Subscription(
            consumer, pipeline.source, lambda floors: self._call(marks.raise_marks(db, pipeline, topic_id, floors))
        )
        commit_at = 0.0
        while not self._stopping.is_set():
            wait = RETRY_SECONDS.get(self._blocked.reason, 1) if self._blocked else POLL_SECONDS
            fetched = subscription.fetch(wait)
            began, count = time.monotonic(), len(subscription.pending)
            # Only an answer from after the fetch proves which topic the records came from.
            if (fetched or began >= self._report_at) and not self._is_same_topic():
                return
            self._store(subscription, topic_id)
            if began >= commit_at:
                commit_at = began + COMMIT_SECONDS
                subscription.commit()
            with contextlib.suppress(*DATABASE_AWAY):
                if began >= self._report_at:
                    self._report_at = began + REPORT_SECONDS
                    self._call(marks.note_ends(db, pipeline, topic_id, subscription.ends()))
                    self._report()
                elif self._reported != (self._blocked and self._blocked.reason):
                    self._report()
            if 0 < count < BATCH:
                self._stopping.wait(began + PACE_SECONDS - time.monotonic())
        if self._is_same_topic():
            subscription.commit()

    def _is_same_topic(self) -> bool:
        topic = sources.describe(self._admin, self.pipeline.source)
        return topic is not None and topic.id == self._topic_id

    def _store(self, subscription: Subscription, topic_id: str) -> None:
        """Leaves records pending only with a reason in `_blocked`."""
        spool, pipeline = self._spool, self.pipeline
        try:
            while subscription.pending and not self._stopping.is_set():
                terms = self._call(intake.read_terms(spool.db, pipeline, unless_paused=True))
                if (room := room_of(terms.tenant, spool.settings)) <= 0:
                    raise Blocked("tenant_cap", f"The tenant {pipeline.tenant} is at its cap on unfinished tasks.")
                shaped = self._shaper.shape_some(subscription.pending[:room], terms)
                subscription.done_with(self._call(intake.take(spool, pipeline, topic_id, shaped)))
            self._blocked = None
        except Exception as error:
            if not self._stopping.is_set():
                self._blocked = self._explain(error)

    def _explain(self, error: Exception) -> Blocked:
        """A fresh exception, since the frames of the one caught hold records."""
        if isinstance(error, KafkaException):
            error = sources.blocked_by(error, self.pipeline)
        if isinstance(error, Unavailable):
            blocked, details = Blocked(getattr(error, "reason", "object_store"), str(error)), {"detail": str(error)}
        else:
            blocked, details = Blocked("error", f"{type(error).__name__}; see the worker's log."), log.describe(error)
        quiet = blocked.reason == "paused" or self.pipeline.is_unused_for(blocked.reason)
        reason, logged_at = self._logged
        if not quiet and (reason != blocked.reason or time.monotonic() > logged_at + 60):
            self._logged = blocked.reason, time.monotonic()
            log.warning("a pipeline waits", pipeline=self.pipeline.name, cause=blocked.reason, **details)
        return blocked

    def _report(self) -> None:
        self._call(control.report(self._spool.db, self.pipeline, self._topic_id, self._blocked, self._reported))
        self._reported = self._blocked.reason if self._blocked else None

    def _announce_try(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.tried_to_start.set)

    def _call(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Runs `work` on the event loop, which owns the database's connections."""
        if self._stopping.is_set():
            work.close()
            raise concurrent.futures.CancelledError
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
