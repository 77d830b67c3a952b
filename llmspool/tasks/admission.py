"""Checks a submission against the configuration, and shapes it for storing."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, json
from pydantic_core import to_json
from uuid_utils import uuid7

from llmspool.content.references import MAX_REFERENCES, TEXT, Reference, lies_within, problem_with, references_in
from llmspool.content.store import S3
from llmspool.jobs.outcomes import Origin
from llmspool.kafka.topics import DEFAULT_LANE
from llmspool.models.prices import BYTES_PER_TOKEN
from llmspool.refusals import FieldError, Forbidden, Invalid
from llmspool.results.callback import Callback
from llmspool.settings import Settings
from llmspool.spool import Spool
from llmspool.tasks.idempotency import Idempotency, idempotency_of
from llmspool.tasks.submission import Submission
from llmspool.tenants.load import SAFE_ROOM, room_of
from llmspool.tenants.tenant import Tenant

IMAGE_TOKENS = 1500


class NewTask(Struct):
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
    input_estimate: int
    max_tokens: int | None
    not_before: datetime | None
    deadline: datetime | None
    idempotency: Idempotency | None
    near_cap: bool  # If not, storing it needs no count of the tenant's tasks.
    size: int  # With the objects that it refers to.
    references: Sequence[tuple[str, Reference]] = ()  # Each with the field to name in a refusal.
    ordering_key: str | None = None
    in_thread: bool = False
    callback_topic: str | None = None
    callback: Callback | None = None
    stored_as: str | None = None  # The body has been uploaded to the content store.
    # Set by the way in.
    origin: Origin | None = None
    traceparent: str | None = None
    endpoint: str = "chat"
    dismiss_failure: bool = False
    batch_id: str | None = None


class UnknownModel(Invalid):
    pass


def admit(spool: Spool, tenant: Tenant, submission: Submission, prefix: str = "", key_context: str = "") -> NewTask:
    """Whatever this lets through can be stored, so that no task fails the others in its statement.

    A refusal names its field after `prefix`.
    """
    webhook_url = check_webhook_url(spool, submission.webhook_url, prefix)
    body = _request_body(submission)
    return NewTask(
        str(uuid7()),
        tenant.name,
        choose_model(spool.settings, tenant, submission.model, prefix),
        choose_lane(spool.settings, tenant, submission.lane or DEFAULT_LANE, prefix),
        body,
        to_json(submission.metadata) if submission.metadata else b"{}",
        submission.external_id,
        webhook_url,
        submission.max_attempts,
        round(submission.timeout_seconds * 1000) if submission.timeout_seconds else None,
        _estimate_tokens(submission, len(body)),
        submission.max_tokens,
        submission.not_before,
        submission.deadline,
        idempotency_of(tenant.name, submission, prefix, key_context),
        room_of(tenant, spool.settings) < SAFE_ROOM,
        len(body),
        () if submission.prompt else _check_references(spool, tenant, submission, prefix),
        submission.ordering_key or submission.thread_id,
        submission.thread_id is not None,
        submission.callback_topic and _check_callback_topic(spool, tenant, submission.callback_topic, prefix),
        Callback(split=True) if submission.callback_split else None,
    )


def check_webhook_url(spool: Spool, url: str | None, prefix: str) -> str | None:
    try:
        return None if url is None else spool.guard.check_url(url)
    except ValueError as error:
        raise Invalid(FieldError(f"{prefix}webhook_url", str(error))) from None


def choose_model(settings: Settings, tenant: Tenant, asked: str | None, prefix: str) -> str:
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
    raise (Invalid if name is None or matching else UnknownModel)(FieldError(f"{prefix}model", f"{problem}; {choices}"))


def choose_lane(settings: Settings, tenant: Tenant, lane: str, prefix: str) -> str:
    if lane not in settings.lanes:
        raise Invalid(FieldError(f"{prefix}lane", f"is not configured; choose one of: {', '.join(settings.lanes)}"))
    if not tenant.may_use_lane(lane):
        raise Forbidden(f"{prefix}lane: the tenant may not use {lane}")
    return lane


def _check_callback_topic(spool: Spool, tenant: Tenant, topic: str, prefix: str) -> str:
    usual = topic == spool.topics.results and tenant.name == spool.settings.submit_tenant
    if topic in spool.topics.internal or not (usual or topic in tenant.callback_topics):
        raise Forbidden(f"{prefix}callback_topic: {topic} is not among the tenant's callback_topics")
    return topic


def _check_references(spool: Spool, tenant: Tenant, submission: Submission, prefix: str) -> list[tuple[str, Reference]]:
    field = prefix + ("messages" if submission.messages else "prompt_url")
    contents = [message.content for message in submission.messages] if submission.messages else [_content(submission)]
    found = list(references_in(contents))
    if len(found) > MAX_REFERENCES:
        raise Invalid(FieldError(field, f"may refer to {MAX_REFERENCES} objects at most"))
    for reference in found:
        if problem := problem_with(reference):
            raise Invalid(FieldError(field, f"an object's URL {problem}"))
        # The content store holds every tenant's tasks.
        ours = lies_within(reference.url, [spool.settings.content_store or S3])
        if ours or not lies_within(reference.url, tenant.buckets):
            raise Forbidden(f"{field}: {reference.url} is not in one of the tenant's buckets")
    return [(field, reference) for reference in found]


def _content(submission: Submission) -> Any:
    return submission.prompt or [{"type": TEXT, TEXT: {"url": submission.prompt_url}}]


def _request_body(submission: Submission) -> bytes:
    """The same for every provider; the worker turns it into the one it calls."""
    given = submission.messages and Raw(to_json(submission.messages))
    request: dict[str, Any] = {"messages": given or [{"role": "user", "content": _content(submission)}]}
    if submission.max_tokens is not None:
        request["max_tokens"] = submission.max_tokens
    if submission.temperature is not None:
        request["temperature"] = submission.temperature
    if submission.params:
        request["params"] = submission.params
    if submission.response_schema is not None:
        request["response_schema"] = submission.response_schema
    return json.encode(request)


def _estimate_tokens(submission: Submission, size: int) -> int:
    """An image costs about the same whatever its bytes."""
    if not submission.messages:
        return size // BYTES_PER_TOKEN + 1
    lists = (message.content for message in submission.messages if isinstance(message.content, list))
    images = [len(to_json(part)) for parts in lists for part in parts if part["type"] == "image_url"]
    return (size - sum(images)) // BYTES_PER_TOKEN + 1 + IMAGE_TOKENS * len(images)
