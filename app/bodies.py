"""Request and response bodies.

Routes read their bodies here rather than through FastAPI's parameters: only after the key is checked,
within the size limit, and straight from the bytes, whatever Content-Type says.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from fastapi import HTTPException, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from app.auth import authenticate
from app.context import Context, context_of
from app.problems import Problem
from llmspool.json_input import Model, parse_model
from llmspool.refusals import TooLarge
from llmspool.runtime.body_memory import SMALL_BYTES, BodyMemory
from llmspool.tasks.content import with_result
from llmspool.tasks.reading import Page
from llmspool.tasks.view import TaskRow, to_json

SCHEMA_REFERENCE = "#/components/schemas/{model}"
READ_SECONDS = 120
SMALL_BODY_BYTES = 1024 * 1024

documented_models: list[type[BaseModel]] = [Problem]


async def read_body(request: Request, memory: BodyMemory, limit: int, declared_length: str | None) -> bytes:
    if int(declared_length or 0) > limit:
        raise _too_large(limit)
    chunk, more = await next_chunk(request)
    chunks, size = [chunk], len(chunk)
    if more:
        try:
            async with asyncio.timeout(READ_SECONDS):  # Or a stalled sender would keep its memory for ever.
                while more and size <= limit:
                    if size > SMALL_BYTES:
                        await memory.take(len(chunk))
                    chunk, more = await next_chunk(request)
                    chunks.append(chunk)
                    size += len(chunk)
        except TimeoutError:
            raise HTTPException(408, f"The body was not whole within {READ_SECONDS} s.") from None
    if size > limit:
        chunks.clear()  # The exception's traceback would keep them until the next garbage collection.
        raise _too_large(limit)
    return b"".join(chunks)


async def next_chunk(request: Request) -> tuple[bytes, bool]:
    event = await request.receive()
    if event["type"] == "http.disconnect":
        raise ClientDisconnect
    return event.get("body", b""), event.get("more_body", False)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"body: is over the limit of {limit:,} bytes")


async def read_model(request: Request, model: type[Model], *, required: bool = True) -> Model:
    """For the bodies that hold no prompt."""
    context = await context_of(request)
    raw = await read_body(request, context.memory, SMALL_BODY_BYTES, request.headers.get("content-length"))
    authenticate(context, request.headers.get("authorization", ""))  # The key may have been revoked meanwhile.
    return parse_model(model, raw or (b"" if required else b"{}"))


def documented_body(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    documented_models.append(model)
    schema = {"$ref": SCHEMA_REFERENCE.format(model=model.__name__)}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


async def public_tasks(context: Context, tasks: Iterable[TaskRow]) -> list[dict[str, Any]]:
    return [(await with_result(context.spool, task) if task.result_object else task).public() for task in tasks]


async def page_response(context: Context, page: Page) -> Response:
    return json_response({"data": await public_tasks(context, page.tasks), "next": page.next})
