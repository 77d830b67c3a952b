"""The Kafka message of a dispatch: a reference, since the content stays in PostgreSQL."""

import re
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert, field, json

VERSION = 1
ID_PATTERN = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
HOW_TO_SUBMIT = "Submit with POST /tasks."
_MAX_INT = 2**31 - 1
_MAX_BYTES = 16 * 1024
_SUBMISSION_FIELDS = {"prompt", "prompt_url", "messages", "taskId", "task_id", "content"}


class Unreadable(ValueError):
    """Its text says why, and quotes nothing from the message."""


class _AnyVersion(Struct, gc=False):
    """Every version has these. Of a newer one, nothing else is read."""

    version: Annotated[int, Meta(ge=1)] = field(name="v")
    id: Annotated[str, Meta(pattern=rf"\A{ID_PATTERN.pattern}\Z")]
    dispatch: Annotated[int, Meta(ge=1, le=_MAX_INT)]


class JobMessage(_AnyVersion, omit_defaults=True):
    queue: str  # Its topic does not tell, since queues may share one.
    size: Annotated[int, Meta(ge=0, le=_MAX_INT)] = 0
    losses: int = 0
    group: str | None = None  # Jobs of one group share a limit: a tenant's tasks, a receiver's webhooks.
    released: bool = False  # It was held, and has had its turn.


encode = json.encode
_decode = json.Decoder(JobMessage).decode


def decode(payload: bytes) -> JobMessage:
    if not payload or len(payload) > _MAX_BYTES:
        raise Unreadable(f"The message is empty, or too large to be a job message. {HOW_TO_SUBMIT}")
    try:
        return _decode(payload)
    except (ValueError, RecursionError):
        return _of_newer_version(payload)


def _of_newer_version(payload: bytes) -> JobMessage:
    try:
        fields = json.decode(payload)
    except (ValueError, RecursionError):
        raise Unreadable("The message is not JSON.") from None
    try:
        if (known := convert(fields, _AnyVersion)).version > VERSION:
            return JobMessage(known.version, known.id, known.dispatch, "")
    except ValidationError:
        if isinstance(fields, dict) and any(map(fields.get, _SUBMISSION_FIELDS)):
            problem = f"The message looks like a submission, but this topic is internal. {HOW_TO_SUBMIT}"
            raise Unreadable(problem) from None
    raise Unreadable("The message is JSON, but not a job message.")
