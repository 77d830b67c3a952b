"""Submitting tasks."""

import asyncio
import contextlib
import re
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from msgspec.structs import replace

from app import schemas
from app.auth import any_caller, authenticate
from app.bodies import documented_body, json_response, public_tasks, read_body
from app.context import Context, Shared
from app.problems import documented
from llmspool.json_input import parse_model
from llmspool.refusals import FieldError, Invalid
from llmspool.tasks.admission import NewTask, admit
from llmspool.tasks.submission import BulkSubmission, Submission
from llmspool.telemetry.tracing import traceparent_for_task
from llmspool.tenants.tenant import Tenant

MAX_WAIT_SECONDS = 300
_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?0*(\d{1,9})', re.IGNORECASE)

router = APIRouter(
    tags=["Tasks"],
    dependencies=[Depends(any_caller)],
    responses=documented(400, 401, 403, 408, 409, 413, 422, 429, 503),
)


def _header(name: str, description: str, example: str) -> dict[str, Any]:
    return {
        "name": name,
        "in": "header",
        "description": description,
        "schema": {"type": "string"},
        "example": example,
    }


@router.post(
    "/tasks",
    summary="Submit a task",
    status_code=202,
    response_model=schemas.Task,
    response_description="The task is stored, and will run.",
    responses={200: {"model": schemas.Task, "description": "The task ended within the wait asked for."}},
    openapi_extra=documented_body(Submission)
    | {
        "parameters": [
            _header("Idempotency-Key", "The same key and request give the same task.", "order-1207"),
            _header(
                "Prefer",
                f"`wait=N` waits up to N seconds, {MAX_WAIT_SECONDS} at most, for the end.",
                "wait=30",
            ),
            _header(
                "traceparent",
                "The W3C trace that the task and its webhook join. One that is malformed is ignored.",
                "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
            ),
        ]
    },
)
async def submit_task(request: Request, context: Shared) -> Response:
    """Answers once the task is committed to PostgreSQL, whether or not Kafka is up."""
    headers = dict(request.scope["headers"])
    tenant, raw = await _read(request, headers, context)
    submission = parse_model(Submission, raw)
    if (key := headers.get(b"idempotency-key")) is not None:
        submission.idempotency_key = key_from_header(key, submission.idempotency_key)
    [task] = await context.submit([_traced(admit(context.spool, tenant, submission), headers)])

    status, reply_headers = 202, {"location": f"/tasks/{task.id}"}
    if b"prefer" in headers and (wish := _PREFER_WAIT.search(",".join(request.headers.getlist("prefer")))):
        del raw, submission  # A wait is long, and they may be large.
        context.memory.give_back(asyncio.current_task())
        seconds = min(int(wish[1]), MAX_WAIT_SECONDS)
        reply_headers["preference-applied"] = f"wait={seconds}"
        task = await context.waiters.wait(task, seconds)
        status = 200 if task.finished_at else 202
    return json_response((await public_tasks(context, [task]))[0], status, reply_headers)


@router.post(
    "/tasks/bulk",
    summary="Submit up to 1,000 tasks",
    status_code=202,
    response_model=schemas.Tasks,
    response_description="All are stored; they are listed in the order given.",
    openapi_extra=documented_body(BulkSubmission),
)
async def submit_tasks(request: Request, context: Shared) -> Response:
    """Stores all of them or none. An `Idempotency-Key` header gives task N the key `KEY/N`, unless it has one."""
    headers = dict(request.scope["headers"])
    tenant, raw = await _read(request, headers, context)
    submissions = parse_model(BulkSubmission, raw).tasks
    header = headers.get(b"idempotency-key")
    key, group = None if header is None else key_from_header(header, None), []
    for index, submission in enumerate(submissions):
        key_context = ""
        if key and submission.idempotency_key is None:
            # The key stands for the whole request, so a longer or shorter one must not match.
            submission.idempotency_key, key_context = f"{key}/{index}", f"one of {len(submissions)}"
        group.append(_traced(admit(context.spool, tenant, submission, f"tasks.{index}.", key_context), headers))
    return json_response({"tasks": await public_tasks(context, await context.submit(group))}, 202)


async def _read(request: Request, headers: dict[bytes, bytes], context: Context) -> tuple[Tenant, bytes]:
    authorization, length = (headers.get(name, b"").decode("latin-1") for name in (b"authorization", b"content-length"))
    authenticate(context, authorization)
    raw = await read_body(request, context.memory, context.spool.settings.max_request_bytes, length)
    return authenticate(context, authorization).submits_as, raw  # Its key or limits may have changed meanwhile.


def _traced(task: NewTask, headers: dict[bytes, bytes]) -> NewTask:
    """With tracing on, every request has the header."""
    given = headers.get(b"traceparent")
    return replace(task, traceparent=traceparent_for_task(given)) if given else task


def key_from_header(header: bytes, in_body: str | None) -> str:
    key = header.decode("latin-1").strip()
    with contextlib.suppress(UnicodeDecodeError):  # So that it equals the same key given in a body.
        key = header.decode().strip()
    if len(key) > 1 and key[0] == key[-1] == '"':  # The IETF draft quotes it; most clients do not.
        key = re.sub(r"\\(.)", r"\1", key[1:-1])
    if not 0 < len(key) <= 255:
        raise Invalid(FieldError("Idempotency-Key", "must have 1 to 255 characters"))
    if in_body not in (None, key):
        raise Invalid(FieldError("idempotency_key", "differs from the Idempotency-Key header"))
    return key
