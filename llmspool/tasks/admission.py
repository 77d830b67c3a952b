"""Checks a submission against the configuration, and shapes it for storing."""

from typing import Any, NamedTuple

from pydantic_core import to_json
from uuid_utils import uuid7

from llmspool.kafka.topics import DEFAULT_LANE
from llmspool.refusals import FieldError, Invalid
from llmspool.settings import Settings
from llmspool.spool import Spool
from llmspool.tasks.idempotency import Idempotency, idempotency_of
from llmspool.tasks.submission import Submission


class NewTask(NamedTuple):
    id: str
    tenant: str
    model: str
    lane: str
    body: bytes
    metadata: bytes
    external_id: str | None
    webhook_url: str | None
    max_attempts: int | None
    timeout_ms: int | None
    idempotency: Idempotency | None


def admit(spool: Spool, tenant: str, submission: Submission, field_prefix: str = "") -> NewTask:
    """Whatever this lets through can be stored, so that no task fails the others in its statement."""
    field = "model"
    try:
        model = _choose_model(spool.settings, submission.model)
        field = "webhook_url"
        webhook_url = submission.webhook_url
        if webhook_url is not None:
            webhook_url = spool.guard.check_url(webhook_url)
    except ValueError as error:
        raise Invalid(FieldError(field_prefix + field, str(error))) from None
    return NewTask(
        str(uuid7()),
        tenant,
        model,
        DEFAULT_LANE,
        _request_body(submission),
        to_json(submission.metadata) if submission.metadata else b"{}",
        submission.external_id,
        webhook_url,
        submission.max_attempts,
        round(submission.timeout_seconds * 1000) if submission.timeout_seconds else None,
        idempotency_of(tenant, submission, field_prefix),
    )


def _choose_model(settings: Settings, asked: str | None) -> str:
    if asked is None and settings.default_model:
        return settings.default_model
    if asked in settings.models:
        return asked
    matching = [name for name, model in settings.models.items() if model.name == asked]
    if len(matching) == 1:
        return matching[0]
    problem = "is required" if asked is None else "is ambiguous" if matching else "is not configured"
    raise ValueError(f"{problem}; choose one of: {', '.join(matching or settings.models)}")


def _request_body(submission: Submission) -> bytes:
    """The same for every provider; the worker turns it into the one it calls."""
    request: dict[str, Any] = {"messages": submission.messages or [{"role": "user", "content": submission.prompt}]}
    if submission.max_tokens is not None:
        request["max_tokens"] = submission.max_tokens
    if submission.temperature is not None:
        request["temperature"] = submission.temperature
    if submission.params:
        request["params"] = submission.params
    return to_json(request)
