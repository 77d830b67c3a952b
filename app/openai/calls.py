"""Chat completions and embeddings: each call becomes a task, and waits for it."""

import asyncio
import contextlib
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from app.auth import any_caller, authenticate
from app.bodies import documented_body, read_body
from app.context import Context, Shared
from app.openai.idempotency import idempotency_key
from app.openai.schemas import ERRORS, IDEMPOTENCY_KEY, ChatRequest, ErrorEnvelope
from app.openai.streaming import KEEP_ALIVE, events_for
from llmspool.batches.answers import Answer, envelope, failure, one_line, success
from llmspool.batches.requests import CHAT, EMBEDDINGS, EmbeddingsRequest, admit_request
from llmspool.json_input import parse_model
from llmspool.refusals import Conflict, NotFound, Unavailable
from llmspool.runtime.loops import DATABASE_AWAY, PAUSE_AFTER_ERROR
from llmspool.tasks.content import with_result
from llmspool.tasks.view import TaskRow
from llmspool.telemetry.tracing import traceparent_for_task

# A stream opens only after this, so that a quick failure still has its own status.
OPEN_SECONDS = 1
KEEP_ALIVE_SECONDS = 5
LONG_WAIT_SECONDS = 3600

router = APIRouter(
    prefix="/v1",
    tags=["OpenAI"],
    dependencies=[Depends(any_caller)],
    responses=ERRORS | {"5XX": {"model": ErrorEnvelope, "description": "The task failed, after all its attempts."}},
)


@router.post(
    "/chat/completions",
    summary="Create a chat completion",
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=documented_body(ChatRequest) | IDEMPOTENCY_KEY,
)
async def create_chat_completion(request: Request, context: Shared) -> Response:
    """Runs as a task, which is cancelled if the caller leaves, unless it has an idempotency key."""
    return await _call(request, context, CHAT)


@router.post(
    "/embeddings", summary="Create embeddings", openapi_extra=documented_body(EmbeddingsRequest) | IDEMPOTENCY_KEY
)
async def create_embeddings(request: Request, context: Shared) -> Response:
    """Runs as a task, as a chat completion does."""
    return await _call(request, context, EMBEDDINGS)


async def _call(request: Request, context: Context, endpoint: str) -> Response:
    headers, key = request.headers, idempotency_key(request)
    raw = await read_body(
        request, context.memory, context.spool.settings.max_request_bytes, headers.get("content-length")
    )
    tenant = authenticate(context, headers.get("authorization", "")).submits_as
    body = dict(parse_model(ChatRequest, raw) if endpoint == CHAT else parse_model(EmbeddingsRequest, raw))
    new = admit_request(context.spool, tenant, endpoint, body, idempotency_key=key)
    [task] = await context.submit([replace(new, traceparent=traceparent_for_task(headers.get("traceparent")))])
    context.memory.give_back(asyncio.current_task())
    stream = (body["stream_options"] or {}) if body.get("stream") else None
    return _AwaitedAnswer(context, task, endpoint, stream, keyed=key is not None)


class _AwaitedAnswer(Response):
    def __init__(
        self, context: Context, task: TaskRow, endpoint: str, stream: dict[str, Any] | None, *, keyed: bool
    ) -> None:
        super().__init__()
        self._context, self._task, self._endpoint, self._stream, self._keyed = context, task, endpoint, stream, keyed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.ensure_future(self._answer())
        leaving = asyncio.ensure_future(receive())  # The body has been read, so only a disconnect can come.
        try:
            await self._respond(scope, receive, send, answering, leaving)
        finally:
            answering.cancel()
            leaving.cancel()
            # The SDKs send the request again by themselves, and both would be paid for.
            if not (self._task.finished_at or self._keyed):
                with contextlib.suppress(Conflict, NotFound, *DATABASE_AWAY):
                    await self._context.cancel(self._task.tenant, self._task.id)

    async def _respond(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        answering: asyncio.Future[Answer],
        leaving: asyncio.Future[Any],
    ) -> None:
        headers, opened = {"x-request-id": self._task.id}, False

        async def stream(piece: bytes, more: bool) -> None:
            if not opened:
                kind = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
                raw = [(name.encode(), value.encode()) for name, value in (headers | kind).items()]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
            await send({"type": "http.response.body", "body": piece, "more_body": more})

        patience = None if self._stream is None else OPEN_SECONDS
        while not (await asyncio.wait([answering, leaving], timeout=patience, return_when="FIRST_COMPLETED"))[0]:
            await stream(KEEP_ALIVE, True)
            opened, patience = True, KEEP_ALIVE_SECONDS
        if not answering.done():
            return
        status, body = answer = answering.result()
        if self._stream is not None and (opened or status == 200):
            await stream(events_for(answer, with_usage=bool(self._stream.get("include_usage"))), False)
            return
        if status != 200:
            headers["x-should-retry"] = "true" if status == 503 else "false"
        await Response(one_line(body), status, headers, "application/json")(scope, receive, send)

    async def _answer(self) -> Answer:
        waiters = self._context.waiters
        try:
            while not (self._task.finished_at or waiters.closed):
                self._task = await waiters.wait(self._task, LONG_WAIT_SECONDS)
            while self._task.status == "succeeded":
                with contextlib.suppress(Unavailable, *DATABASE_AWAY):  # An error would have it paid for again.
                    return 200, await self._body()
                await asyncio.sleep(PAUSE_AFTER_ERROR)
        except NotFound:
            return envelope(409, "The task was erased.", code="task_erased")
        if self._task.error_type:
            return failure(self._task.error_type, self._task.error_message or "")
        if self._task.finished_at:
            return envelope(409, "The task was cancelled.", code="task_cancelled")
        return envelope(503, "The server is stopping. Try again.")

    async def _body(self) -> dict[str, Any]:
        task = await with_result(self._context.spool, self._task)
        return success(self._endpoint, task.id, task.result or b"", await self._context.response_to(task))
