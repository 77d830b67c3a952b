"""The Kafka message of a dispatch: a reference, since the content stays in PostgreSQL."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

VERSION = 1
ID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
HOW_TO_SUBMIT = "Submit with POST /tasks."
_MAX_INT = 2**31 - 1
_MAX_BYTES = 16 * 1024
_SUBMISSION_FIELDS = {"prompt", "prompt_url", "messages", "taskId", "task_id", "content"}


class Unreadable(ValueError):
    """Its text says why, and quotes nothing from the message."""


class JobMessage(NamedTuple):
    id: str
    dispatch: int
    queue: str  # Its topic does not tell, since queues may share one.
    size: int = 0
    losses: int = 0
    group: str | None = None  # Jobs of one group share a limit: a tenant's tasks, a receiver's webhooks.
    released: bool = False  # It was held, and has had its turn.
    version: int = VERSION

    def encode(self) -> bytes:
        fields = {"v": self.version, "id": self.id, "dispatch": self.dispatch, "queue": self.queue, "size": self.size}
        if self.losses:
            fields["losses"] = self.losses
        if self.group:
            fields["group"] = self.group
        if self.released:
            fields["released"] = True
        return orjson.dumps(fields)


def decode(payload: bytes) -> JobMessage:
    """Every version has `v`, `id` and `dispatch`; of a newer one, nothing else is read."""
    if not payload or len(payload) > _MAX_BYTES:
        raise Unreadable(f"The message is empty, or too large to be a job message. {HOW_TO_SUBMIT}")
    try:
        fields = orjson.loads(payload)
    except orjson.JSONDecodeError:
        raise Unreadable("The message is not JSON.") from None
    field: Callable[..., Any] = fields.get if type(fields) is dict else {}.get
    version, job_id, dispatch = field("v"), field("id"), field("dispatch")
    numbered = type(version) is int and version >= 1 and type(dispatch) is int and 0 < dispatch <= _MAX_INT
    if numbered and type(job_id) is str and ID_PATTERN.fullmatch(job_id):
        if version > VERSION:
            return JobMessage(job_id, dispatch, "", version=version)
        queue, size, losses, group = field("queue"), field("size", 0), field("losses", 0), field("group")
        sized = type(size) is int and 0 <= size <= _MAX_INT and type(losses) is int
        if sized and type(queue) is str and (group is None or type(group) is str):
            return JobMessage(job_id, dispatch, queue, size, losses, group, bool(field("released")))
    elif any(map(field, _SUBMISSION_FIELDS)):
        raise Unreadable(f"The message looks like a submission, but this topic is internal. {HOW_TO_SUBMIT}")
    raise Unreadable("The message is JSON, but not a job message.")
