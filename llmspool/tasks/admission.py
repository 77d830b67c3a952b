"""Checks a submission against the configuration, and shapes it for storing."""

from typing import Any, NamedTuple

from pydantic_core import to_json
from uuid_utils import uuid7

from llmspool.kafka.topics import DEFAULT_LANE, LANES
from llmspool.refusals import FieldError, Forbidden, Invalid
from llmspool.settings import Settings
from llmspool.spool import Spool
from llmspool.tasks.idempotency import Idempotency, idempotency_of
from llmspool.tasks.submission import Submission
from llmspool.tenants.load import SAFE_ROOM, room_of
from llmspool.tenants.tenant import Tenant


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
    near_cap: bool  # If not, storing it needs no count of the tenant's tasks.


def admit(spool: Spool, tenant: Tenant, submission: Submission, prefix: str = "", key_context: str = "") -> NewTask:
    """Whatever this lets through can be stored, so that no task fails the others in its statement.

    A refusal names its field after `prefix`.
    """
    webhook_url = submission.webhook_url
    if webhook_url is not None:
        try:
            webhook_url = spool.guard.check_url(webhook_url)
        except ValueError as error:
            raise Invalid(FieldError(f"{prefix}webhook_url", str(error))) from None
    return NewTask(
        str(uuid7()),
        tenant.name,
        _choose_model(spool.settings, tenant, submission.model, prefix),
        _choose_lane(tenant, submission.lane or DEFAULT_LANE, prefix),
        _request_body(submission),
        to_json(submission.metadata) if submission.metadata else b"{}",
        submission.external_id,
        webhook_url,
        submission.max_attempts,
        round(submission.timeout_seconds * 1000) if submission.timeout_seconds else None,
        idempotency_of(tenant.name, submission, prefix, key_context),
        room_of(tenant, spool.settings) < SAFE_ROOM,
    )


def _choose_model(settings: Settings, tenant: Tenant, asked: str | None, prefix: str) -> str:
    name = asked or settings.default_model
    matching = (
        [name] if name in settings.models else [each for each, model in settings.models.items() if model.name == name]
    )
    if len(matching) == 1 and tenant.may_use_model(matching[0]):
        return matching[0]
    choices = f"choose one of: {', '.join(filter(tenant.may_use_model, settings.models)) or '(none)'}"
    if len(matching) == 1:
        raise Forbidden(f"{prefix}model: the tenant may not use {name}; {choices}")
    problem = "is required" if name is None else "is ambiguous" if matching else "is not configured"
    raise Invalid(FieldError(f"{prefix}model", f"{problem}; {choices}"))


def _choose_lane(tenant: Tenant, lane: str, prefix: str) -> str:
    if lane not in LANES:
        raise Invalid(FieldError(f"{prefix}lane", f"is not configured; choose one of: {', '.join(LANES)}"))
    if not tenant.may_use_lane(lane):
        raise Forbidden(f"{prefix}lane: the tenant may not use {lane}")
    return lane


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
