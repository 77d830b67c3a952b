"""OpenAI's Files API, for batches."""

import asyncio
import contextlib
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.auth import AnyCaller, authenticate
from app.context import Context, Shared
from app.openai.idempotency import idempotency_key
from app.openai.multipart import MAX_FORM_BYTES, UploadForm
from app.openai.schemas import ERRORS, IDEMPOTENCY_KEY, DeletedFile, FileList
from llmspool.batches import files
from llmspool.batches.chunks import CHUNK_BYTES
from llmspool.batches.ids import FILE
from llmspool.batches.upload import DAY, Upload, check_file_size
from llmspool.json_input import invalid
from llmspool.refusals import FieldError, Invalid
from llmspool.runtime.loops import DATABASE_AWAY

router = APIRouter(prefix="/v1/files", tags=["OpenAI"], responses=ERRORS)


class UploadFields(BaseModel):
    model_config = ConfigDict(extra="forbid")

    purpose: Literal["batch"]
    anchor: Literal["created_at"] = Field("created_at", alias="expires_after[anchor]")
    seconds: int | None = Field(None, alias="expires_after[seconds]", ge=3600, le=30 * DAY)


_FORM = UploadFields.model_json_schema()
_FORM["properties"]["file"] = {"type": "string", "format": "binary"}
_FORM["required"].append("file")


@router.post(
    "",
    summary="Upload a batch's input",
    openapi_extra=IDEMPOTENCY_KEY
    | {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}},
)
async def upload_file(request: Request, caller: AnyCaller, context: Shared) -> files.File:
    """JSON Lines, with a request on each line."""
    check_file_size(context.spool, int(request.headers.get("content-length", 0)) - MAX_FORM_BYTES)
    form, upload = UploadForm(request), Upload(context.spool, caller.submits_as.name, idempotency_key(request))
    try:
        await _receive(context, form, upload)
        authenticate(context, request.headers.get("authorization", ""))  # The key may have been revoked meanwhile.
        if form.filename is None:
            raise Invalid(FieldError("file", "is required"))
        return await upload.finish(form.filename, _checked(form.fields).seconds)
    except Exception:
        with contextlib.suppress(*DATABASE_AWAY):
            await upload.abandon()
        raise


async def _receive(context: Context, form: UploadForm, upload: Upload) -> None:
    async for piece in form.file_content():
        if purpose := form.fields_before_file.pop("purpose", None):  # A file of another kind need not be stored first.
            _checked({"purpose": purpose})
        await upload.write(piece)
        if upload.bytes_in_memory > CHUNK_BYTES:  # A long line.
            await context.memory.take(len(piece))
        else:
            context.memory.give_back(asyncio.current_task())


def _checked(fields: dict[str, bytes]) -> UploadFields:
    try:
        return UploadFields.model_validate({name: value.decode(errors="replace") for name, value in fields.items()})
    except ValidationError as error:
        raise invalid(error.errors()) from None


@router.get("", summary="List files")
async def list_files(
    caller: AnyCaller,
    context: Shared,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10_000,
    order: Literal["asc", "desc"] = "desc",
    purpose: Annotated[str | None, Query(pattern=r"^[a-z_-]+$")] = None,
) -> FileList:
    """Newest first, unless `order` is `asc`."""
    start = FILE.stored(after) if after else None
    db, newest_first = context.spool.db, order == "desc"
    return FileList.of(
        await files.list_files(db, caller.tenant, purpose, start, limit + 1, newest_first=newest_first), limit
    )


@router.get("/{file_id}", summary="Get a file")
async def get_file(file_id: str, caller: AnyCaller, context: Shared) -> files.File:
    """Its name, size and expiry."""
    return await files.read_file(context.spool.db, caller.tenant, FILE.stored(file_id))


@router.get(
    "/{file_id}/content",
    summary="Download a file",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def get_file_content(file_id: str, caller: AnyCaller, context: Shared) -> StreamingResponse:
    """Byte for byte."""
    file = await files.read_file(context.spool.db, caller.tenant, FILE.stored(file_id))
    headers = {"content-length": str(file.bytes), "x-content-type-options": "nosniff"}
    return StreamingResponse(files.read_content(context.spool.db, file), 200, headers, "application/octet-stream")


@router.delete("/{file_id}", summary="Delete a file")
async def delete_file(file_id: str, caller: AnyCaller, context: Shared) -> DeletedFile:
    """An output or error file takes the tasks of its lines with it. A running batch can still read its input."""
    await files.delete_file(context.spool, caller.tenant, FILE.stored(file_id))
    return DeletedFile(id=file_id)
