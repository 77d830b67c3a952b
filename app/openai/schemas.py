"""What the OpenAPI document says of these routes, beyond the files and batches themselves."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from llmspool.batches.files import File
from llmspool.batches.view import Batch

Item = TypeVar("Item", File, Batch)


class OpenAiError(BaseModel):
    message: str = Field(examples=["n: is not supported above 1: send a request for each choice"])
    type: str = Field(examples=["invalid_request_error"])
    param: str | None = Field(examples=["n"])
    code: str | None


class ErrorEnvelope(BaseModel):
    error: OpenAiError


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorEnvelope, "description": "The request is refused, and the message says why."},
    503: {"model": ErrorEnvelope, "description": "PostgreSQL or the object store cannot be reached. Try again."},
}
IDEMPOTENCY_KEY = {
    "parameters": [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "The same key and request give the same answer.",
            "schema": {"type": "string"},
        }
    ]
}


class Listing(BaseModel, Generic[Item]):
    object: Literal["list"] = "list"
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool

    @classmethod
    def of(cls, found: Sequence[Item], limit: int) -> Self:
        """`found` has one more than `limit` if there is another page."""
        data = list(found[:limit])
        first, last = (data[0].id, data[-1].id) if data else (None, None)
        return cls(data=data, first_id=first, last_id=last, has_more=len(found) > limit)


class FileList(Listing[File]):
    pass


class BatchList(Listing[Batch]):
    pass


class DeletedFile(BaseModel):
    id: str
    object: Literal["file"] = "file"
    deleted: bool = True


class ResultList(BaseModel):
    object: Literal["list"]
    data: list[dict[str, Any]] = Field(description="Lines as in the output file and the error file.")
    has_more: bool = Field(description="Whether more lines have ended already.")
    last_id: str = Field(description="Pass it as `after`, now or later.")


class Model(BaseModel):
    id: str = Field(examples=["default"])
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "llmspool"
    name: str = Field(description="The provider's name for it.")
    default: bool
    input_price: float | None = Field(description="For a million tokens.")
    output_price: float | None
    currency: str
    max_tokens: int | None


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class ChatRequest(BaseModel):
    """As OpenAI's. Further fields, such as `tools`, go to the provider."""

    model_config = ConfigDict(
        extra="allow", json_schema_extra={"examples": [{"messages": [{"role": "user", "content": "Name a river."}]}]}
    )

    model: str | None = None
    messages: list[Any]
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
