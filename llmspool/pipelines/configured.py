"""Makes a task of a record as a `[pipelines.NAME]` table says: read, filter, redact, select, fill in the prompt."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from pydantic_core import to_json

from llmspool.pipelines import chaining
from llmspool.pipelines.expressions import Expression
from llmspool.pipelines.formats import READERS, as_fields, as_image_urls
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Blocked, Record, Terms
from llmspool.pipelines.shaper import Shaper
from llmspool.pipelines.templates import Prompt
from llmspool.pipelines.view import KAFKA, RecordView, kafka_fields
from llmspool.refusals import Conflict, Refusal
from llmspool.results.callback import Callback, Route
from llmspool.results.events import DECISION
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask, admit
from llmspool.tasks.idempotency import Idempotency, hash_key
from llmspool.tasks.submission import Message, Submission
from llmspool.tasks.unreadable import BornFailed

_EXPRESSIONS = ("filter", "select", "images", "ordering_key", "thread_id", "external_id", "idempotency_key", "carry")


class ConfiguredShaper(Shaper):
    def __init__(
        self, spool: Spool, pipeline: Pipeline, loop: asyncio.AbstractEventLoop | None, model: str | None
    ) -> None:
        super().__init__(spool, pipeline, loop, model)
        assert pipeline.config
        self._config = config = pipeline.config
        self._prompt = Prompt(config)
        texts = {name: text for name in _EXPRESSIONS if (text := getattr(config, name))}
        self._expressions = {name: Expression(name, text) for name, text in texts.items()}
        self._sees_kafka = any(KAFKA in text for text in (*texts.values(), *self._prompt.names, *config.redact_fields))
        self._read = self._reader()
        self._redactor = None
        if config.redact or config.redact_fields or config.redact_patterns:
            from llmspool.pipelines.redaction import Redactor

            self._redactor = Redactor(config)
        # Validated once. Each record changes only fields that are checked here.
        self._submission = Submission.model_validate(config.options() | {"prompt": "?", "model": model or config.model})
        self._routes = tuple(Route(route.when, route.topic) for route in config.routes)
        self._carried = {"pipeline": pipeline.name}
        self._metadata = to_json(self._carried)

    def _reader(self) -> Callable[[Record], Any]:
        if read := READERS.get(self._config.format):
            return lambda record: read(record.value or b"")
        from llmspool.pipelines.registry import RegistryReader

        return RegistryReader(self.spool.settings, self._config.format)

    def check(self, terms: Terms) -> None:
        try:
            admit(self.spool, terms.tenant, self._submission)
        except Refusal as refusal:
            raise Blocked("not_allowed", str(refusal)) from None

    def task_of(self, record: Record, terms: Terms) -> NewTask | None:
        if record.value is None:  # A tombstone.
            return None
        fields = as_fields(self._read(record))
        if chained := chaining.is_event(fields):
            if (opened := self._open_event(fields)) is None:
                return None
            fields = opened
        if self._sees_kafka:
            fields[KAFKA] = kafka_fields(record)
        find = self._expressions.get
        if (wanted := find("filter")) and not wanted.holds(fields):
            return None

        view = RecordView(record, fields, self._redactor, terms.secret)
        images = as_image_urls(find_images(view.fields)) if (find_images := find("images")) else []
        changes = self._prompt.fill(self._values(view), images)
        if "messages" in changes:
            changes = {"prompt": None, "messages": list(map(Message.model_validate, changes["messages"]))}
        for name in ("ordering_key", "thread_id"):
            if name in self._expressions:
                changes[name] = view.label(find(name), required=True)
        task = admit(self.spool, terms.tenant, self._submission.model_copy(update=changes))

        external_id = view.label(find("external_id") or (_UPSTREAM_ID if chained else None))
        once = view.label(find("idempotency_key"), required=True)
        if chained and not once:  # An event comes at least once, and once more for each further route to this topic.
            once = fields["id"].rpartition("-")[0] if fields["type"] == DECISION else fields["id"]
        carried = self._carry(view, chained)
        return replace(
            task,
            origin=record.origin,
            metadata=self._metadata,
            external_id=external_id,
            idempotency=self._idempotency(once) if once else None,
            callback_topic=self.pipeline.output,
            callback=Callback(self._config.split, None if task.ordering_key else view.key, self._routes, carried),
        )

    def addressed(self, failure: BornFailed, record: Record, terms: Terms) -> BornFailed:
        key = None if self._redactor else RecordView(record, {}, None, terms.secret).key
        return failure._replace(callback=Callback(key=key, carried=self._carried))

    def _open_event(self, event: dict[str, Any]) -> dict[str, Any] | None:
        if chaining.status_of(event) not in self._config.after or event.get("seq", 1) != 1:
            return None
        if chaining.is_abridged(event):
            if self.loop is None:
                raise Conflict("The event was too large for Kafka, and only a worker can fetch the rest.")
            reading = chaining.read_whole(self.spool, event, self.pipeline.source)
            event = asyncio.run_coroutine_threadsafe(reading, self.loop).result()
        event = chaining.with_answers(event)
        # A loop that the config does not show, such as one through a mirror.
        return None if self.pipeline.name in event["answers"] else event

    def _values(self, view: RecordView) -> dict[str, Any]:
        """Only what the templates name is searched for personal data."""
        fields = as_fields(select(view.fields)) if (select := self._expressions.get("select")) else view.fields
        values = {name: fields[name] for name in self._prompt.names if name in fields}
        if KAFKA in self._prompt.names:
            values[KAFKA] = view.fields[KAFKA]
        if "record" in self._prompt.names:
            values["record"] = {name: value for name, value in fields.items() if name != KAFKA}
        return dict(zip(values, view.scrub(list(values.values())), strict=True)) if self._redactor else values

    def _carry(self, view: RecordView, chained: bool) -> dict[str, Any]:
        passed_on: list[str] = ["answers", "input"] if chained else []
        carried = {name: view.fields[name] for name in passed_on if name in view.fields}
        if carry := self._expressions.get("carry"):
            carried["input"] = carry(view.fields)
        if not carried:
            return self._carried
        carried = self._carried | dict(zip(carried, view.scrub(list(carried.values())), strict=True))
        Callback(carried=carried).dump()  # What cannot be stored must fail here, and alone.
        return carried

    def _idempotency(self, key: str) -> Idempotency:
        """No client's key holds a NUL. With no fingerprint, a changed prompt does not make a repeat a new request."""
        return Idempotency(hash_key(self.pipeline.tenant, f"\0{self.pipeline.name} {key}"), b"", "idempotency_key")


_UPSTREAM_ID = Expression("external_id", "data.external_id")
