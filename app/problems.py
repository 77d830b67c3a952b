"""Errors: RFC 9457 problems, and under /v1 OpenAI's envelope."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from llmspool import refusals
from llmspool.batches.answers import envelope, refused
from llmspool.db.database import storable
from llmspool.json_input import invalid
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.telemetry import log

MEDIA_TYPE = "application/problem+json"
_STATUS_OF: dict[type[Exception], int] = {
    refusals.Malformed: 400,
    refusals.Unauthenticated: 401,
    refusals.Forbidden: 403,
    refusals.NotFound: 404,
    refusals.Conflict: 409,
    refusals.TooLarge: 413,
    refusals.Invalid: 422,
    refusals.Overloaded: 429,
    refusals.Unavailable: 503,
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "5"}, 503: {"retry-after": "1"}}
_TRY_AGAIN = "Try again, with an idempotency key if submitting."
_MEANING = {
    400: "The body is not JSON.",
    401: "The key is missing, unknown or revoked.",
    403: "The key may not do this, or the tenant may not use that model, lane, topic or bucket.",
    404: "There is no such thing, or it is another tenant's.",
    408: "The body took too long to arrive.",
    409: "Its state does not allow this.",
    413: "The body is over the size limit.",
    422: "A field is wrong; `errors` names it.",
    429: "The tenant is at its cap on unfinished tasks. Try again after `Retry-After` seconds.",
    503: f"PostgreSQL or the object store cannot be reached. {_TRY_AGAIN}",
}


class FieldProblem(BaseModel):
    field: str = Field(examples=["max_tokens"])
    message: str = Field(examples=["Input should be a valid integer"])


class Problem(BaseModel):
    type: str = Field(examples=["about:blank"])
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["max_tokens: Input should be a valid integer"])
    errors: list[FieldProblem] = []


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANING[status], "content": content} for status in statuses}


class _Fault(NamedTuple):
    status: int
    detail: str
    headers: Mapping[str, str]
    fields: Sequence[refusals.FieldError] = ()


def problem_for(error: Exception, path: str = "") -> Response:
    try:
        cause = error
        if isinstance(error, RequestValidationError):  # The first part of a location is "query" or "header".
            cause = invalid([{**each, "loc": each["loc"][1:]} for each in error.errors()])
        return _enveloped(cause) if f"{path}/".startswith("/v1/") else _problem(_fault(cause))
    finally:  # Its frames hold the body, in a cycle that only the garbage collector would break.
        error.__traceback__ = error.__context__ = None


def _fault(error: Exception) -> _Fault:
    if isinstance(error, refusals.Refusal):
        status = next(_STATUS_OF[kind] for kind in type(error).__mro__ if kind in _STATUS_OF)
        fields = error.errors if isinstance(error, refusals.Invalid) else ()
        return _Fault(status, storable(str(error)), _HEADERS.get(status, {}), fields)
    if isinstance(error, HTTPException):
        return _Fault(error.status_code, error.detail, error.headers or {})
    if isinstance(error, ClientDisconnect):
        return _Fault(400, "The connection closed before the body was whole.", {})
    if isinstance(error, DATABASE_AWAY):
        return _Fault(503, f"PostgreSQL cannot be reached. {_TRY_AGAIN}", _HEADERS[503])
    log.error("a request failed", **log.describe(error))
    return _Fault(500, "Something went wrong here; the server's log says where.", {})


def _problem(fault: _Fault) -> Response:
    status, detail, headers, fields = fault
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    errors = {"errors": [field._asdict() for field in fields]} if fields else {}
    return Response(orjson.dumps(body | errors), status, headers, MEDIA_TYPE)


def _enveloped(error: Exception) -> Response:
    status, detail, headers, _ = _fault(error)
    code = "invalid_api_key" if status == 401 else None
    status, body = refused(error) if isinstance(error, refusals.Invalid) else envelope(status, detail, code=code)
    if status == 409:  # OpenAI's SDKs take it for a lock that will soon be free.
        headers = {"x-should-retry": "false"}
    return Response(orjson.dumps(body), status, headers, "application/json")


def answer_errors_with_problems(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return problem_for(error, request.scope["path"])

    for kind in (
        refusals.Refusal,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        *DATABASE_AWAY,
        Exception,
    ):
        app.add_exception_handler(kind, handle)
