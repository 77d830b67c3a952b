"""What all pipelines share in making tasks of records. It blocks, and writes nothing."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Outcome, Record, Terms
from llmspool.refusals import Refusal, TooLarge, Unavailable
from llmspool.settings.fields import MEGABYTE
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.unreadable import BornFailed
from llmspool.telemetry import log
from llmspool.telemetry.tracing import traceparent_for_task

BATCH_BYTES = 4 * MEGABYTE
BATCH_SECONDS = 1
# What a record of an unforeseen shape raises. A dead letter is better than a partition that is stuck for good.
_UNFORESEEN = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)


class Shaper(ABC):
    def __init__(
        self, spool: Spool, pipeline: Pipeline, loop: asyncio.AbstractEventLoop | None, model: str | None
    ) -> None:
        """`loop`, on another thread, reaches PostgreSQL. `model` replaces the one that a task would have."""
        self.spool = spool
        self.pipeline = pipeline
        self.loop = loop
        self.model = model

    @abstractmethod
    def task_of(self, record: Record, terms: Terms) -> NewTask | None:
        """Raises a Refusal."""

    @abstractmethod
    def addressed(self, failure: BornFailed, record: Record, terms: Terms) -> BornFailed:
        """Adds what its event needs to reach whoever waits for the answer."""

    def check(self, terms: Terms) -> None:  # noqa: B027
        """Raises Blocked if every record would be refused."""

    def shape_some(self, records: Iterable[Record], terms: Terms) -> list[tuple[Record, Outcome]]:
        """As many of the first as make a batch of modest size and delay."""
        self.check(terms)
        shaped: list[tuple[Record, Outcome]] = []
        size, until = 0, time.monotonic() + BATCH_SECONDS
        for record in records:
            try:
                shaped.append((record, outcome := self.shape(record, terms)))
            except Unavailable:
                if shaped:
                    break
                raise
            size += len(outcome.body) if outcome else 0
            if size >= BATCH_BYTES or time.monotonic() > until:
                break
        return shaped

    def shape(self, record: Record, terms: Terms) -> Outcome:
        limit = self.spool.settings.max_request_bytes
        header = record.headers.get("traceparent")
        try:
            if len(record.value or b"") > limit:
                raise TooLarge(f"The record is over the limit of {limit:,} bytes.")
            if (task := self.task_of(record, terms)) is None:
                return None
            if len(task.body) > limit:
                raise TooLarge(f"The request made from the record is over the limit of {limit:,} bytes.")
            traceparent = traceparent_for_task(header or task.traceparent)
            return task if traceparent == task.traceparent else replace(task, traceparent=traceparent)
        except Unavailable:
            raise
        except Refusal as refusal:
            reason = str(refusal)
        except _UNFORESEEN as error:
            log.now_and_then("a record has an unforeseen shape", pipeline=self.pipeline.name, **log.describe(error))
            reason = f"The record could not be made into a task: {type(error).__name__}."
        traceparent = traceparent_for_task(header)
        failure = BornFailed(record.origin, reason, callback_topic=self.pipeline.output, traceparent=traceparent)
        return self.addressed(failure, record, terms)


def new_shaper(
    spool: Spool, pipeline: Pipeline, loop: asyncio.AbstractEventLoop | None, model: str | None = None
) -> Shaper:
    if pipeline.config:
        from llmspool.pipelines.configured import ConfiguredShaper

        return ConfiguredShaper(spool, pipeline, loop, model)
    from llmspool.pipelines.submissions import SubmissionShaper

    return SubmissionShaper(spool, pipeline, loop, model)
