"""The built-in pipeline: makes a task of a message on the submit topic."""

import contextlib
import hashlib
import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from pydantic import ValidationError
from pydantic_core import to_json

from llmspool.json_input import invalid, parse_model
from llmspool.pipelines.formats import as_text, read_json
from llmspool.pipelines.records import Record, Terms
from llmspool.pipelines.shaper import Shaper
from llmspool.pipelines.submit_messages import NOT_IN_ENVELOPE, Envelope, MinimalMessage
from llmspool.refusals import FieldError, Invalid, Refusal
from llmspool.tasks.admission import NewTask, admit
from llmspool.tasks.idempotency import Idempotency, hash_key
from llmspool.tasks.submission import Submission
from llmspool.tasks.unreadable import BornFailed
from llmspool.telemetry.tracing import valid_traceparent

if TYPE_CHECKING:
    from llmspool.pipelines.templates import Prompt


class SubmissionShaper(Shaper):
    @cached_property
    def _prompts(self) -> dict[str, "Prompt"]:
        from llmspool.pipelines.templates import Prompt

        return {name: Prompt(config) for name, config in self.spool.settings.message_types.items()}

    def task_of(self, record: Record, terms: Terms) -> NewTask:
        raw = record.value or b""
        if not isinstance(fields := read_json(raw), dict):
            raise Invalid(FieldError("record", "must be a JSON object"))
        if "taskId" in fields or "content" in fields:
            if misplaced := sorted(name for name in NOT_IN_ENVELOPE.intersection(fields) if fields[name] is not None):
                raise Invalid(FieldError(misplaced[0], "is not a field of a message with taskId and content"))
            task = self._from_envelope(parse_model(Envelope, raw), terms)
        elif "task_id" in fields:
            message = parse_model(MinimalMessage, raw)
            if message.external_id or message.idempotency_key:
                raise Invalid(FieldError("task_id", "stands for external_id and idempotency_key; give it or them"))
            message.external_id = message.idempotency_key = message.task_id
            task = self._admit(message, terms)
        else:
            task = self._admit(parse_model(Submission, raw), terms)
        topic = task.callback_topic or self.pipeline.output
        return replace(task, origin=record.origin, callback_topic=topic)

    def _admit(self, submission: Submission, terms: Terms) -> NewTask:
        submission.model = self.model or submission.model
        return admit(self.spool, terms.tenant, submission)

    def _from_envelope(self, envelope: Envelope, terms: Terms) -> NewTask:
        notes = {"messageType": envelope.message_type, "sourceTopic": envelope.source_topic}
        notes |= {"traceId": envelope.trace_id}
        if config := self.spool.settings.message_types.get(name := envelope.message_type or ""):
            values = envelope.content if isinstance(envelope.content, dict) else {}
            values = values | notes | {"content": envelope.content, "taskId": envelope.task_id}
            fields = config.options() | self._prompts[name].fill(values, [])
        elif (text := as_text(envelope.content)).strip():
            fields = {"prompt": text}
        else:
            raise Invalid(FieldError("content", "must not be empty"))
        given = {
            "external_id": envelope.task_id,
            "model": envelope.model,
            "max_tokens": envelope.max_tokens,
            "timeout_seconds": (envelope.timeout_ms or 0) / 1000,
            "callback_topic": envelope.callback_topic,
        }
        try:
            submission = Submission.model_validate(fields | {name: value for name, value in given.items() if value})
        except ValidationError as error:
            raise invalid(error.errors()) from None
        # Of the message rather than of the prompt, so that a resend is the same task after a template has changed.
        request: list[Any] = [envelope.content, envelope.message_type or None, envelope.source_topic or None]
        request += [value or None for value in given.values()]
        fingerprint = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()
        return replace(
            self._admit(submission, terms),
            metadata=to_json({name: value for name, value in notes.items() if value}),
            idempotency=Idempotency(hash_key(terms.tenant.name, envelope.task_id), fingerprint, "taskId"),
            traceparent=valid_traceparent(envelope.trace_id),
        )

    def addressed(self, failure: BornFailed, record: Record, terms: Terms) -> BornFailed:
        """With the sender's id and topic, as far as they can be made out and the topic is allowed."""
        fields: Any = None
        with contextlib.suppress(Refusal):
            fields = read_json(record.value or b"")
        fields = fields if isinstance(fields, dict) else {}
        key = record.key.decode(errors="replace") if record.key else None
        ids = (fields.get("taskId"), fields.get("task_id"), fields.get("external_id"), key)
        senders_id = next((str(each) for each in ids if each and isinstance(each, str | int)), None)
        topic = fields.get("callbackTopic") or fields.get("callback_topic")
        allowed = topic in terms.tenant.callback_topics and topic not in self.spool.topics.internal
        return failure._replace(
            external_id=senders_id and senders_id[:255].replace("\0", "\ufffd"),
            callback_topic=topic if allowed else failure.callback_topic,
        )
