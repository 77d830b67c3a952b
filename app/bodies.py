"""Request and response bodies.

Routes read their bodies here rather than through FastAPI's parameters: only after the key is checked,
within the size limit, and straight from the bytes, whatever Content-Type says.
"""

from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from app.problems import Problem
from llmspool.json_input import Model, parse_model
from llmspool.refusals import TooLarge
from llmspool.tasks.reading import Page
from llmspool.tasks.view import to_json

SCHEMA_REFERENCE = "#/components/schemas/{model}"
SMALL_BODY_BYTES = 1024 * 1024

documented_models: list[type[BaseModel]] = [Problem]


async def read_body(request: Request, limit: int, declared_length: str | None) -> bytes:
    chunks, size, more = [], 0, True
    while more and size <= limit and int(declared_length or 0) <= limit:
        event = await request.receive()
        if event["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(event.get("body", b""))
        size += len(chunks[-1])
        more = event.get("more_body", False)
    if more or size > limit:
        raise TooLarge(f"body: is over the limit of {limit:,} bytes")
    return b"".join(chunks)


async def read_model(request: Request, model: type[Model], *, required: bool = True) -> Model:
    """For the bodies that hold no prompt."""
    raw = await read_body(request, SMALL_BODY_BYTES, request.headers.get("content-length"))
    return parse_model(model, raw or (b"" if required else b"{}"))


def documented_body(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    documented_models.append(model)
    schema = {"$ref": SCHEMA_REFERENCE.format(model=model.__name__)}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def page_response(page: Page) -> Response:
    return json_response({"data": [task.public() for task in page.tasks], "next": page.next})
