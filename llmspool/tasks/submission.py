"""What a client may submit."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic_core import to_json

from llmspool.json_input import JsonObject, check_plain_json
from llmspool.settings.values import TopicName
from llmspool.tasks.response_schema import check_response_schema

MAX_BULK = 1000
MAX_MESSAGES = 10_000
MAX_METADATA_BYTES = 16 * 1024
# Each would get round a limit or an allow-list, or has a field of its own.
RESERVED_PARAMS = frozenset(
    {"model", "models", "messages", "stream", "stream_options", "n", "best_of", "temperature"}
    # Gateways choose another model or server by these.
    | {"fallbacks", "context_window_fallbacks", "content_policy_fallbacks", "deployment_id", "preset", "extra_body"}
    | {"api_base", "base_url", "api_key", "user_config", "custom_llm_provider"}
    | {
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "max_new_tokens",
        "n_predict",
        "num_predict",
    }
)


def _is_blank(text: Any) -> bool:
    return not text or (isinstance(text, str) and text.isspace())


def _not_blank(text: str) -> str:
    if _is_blank(text):
        raise ValueError("must not be empty")
    return text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _whole_as_int(number: Any) -> Any:
    """JSON has one kind of number, and some clients write 100 as 100.0."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _small_enough(metadata: dict[str, Any]) -> dict[str, Any]:
    if len(to_json(metadata)) > MAX_METADATA_BYTES:
        raise ValueError(f"is over {MAX_METADATA_BYTES:,} bytes as JSON")
    return metadata


def _no_reserved_params(params: dict[str, Any]) -> dict[str, Any]:
    if reserved := sorted(name for name in params if name.lower() in RESERVED_PARAMS):
        raise ValueError(f"may not set {', '.join(reserved)}")
    return params


Moment = Annotated[
    AwareDatetime,
    Field(ge=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(2200, 1, 1, tzinfo=UTC)),
    AfterValidator(lambda moment: moment.astimezone(UTC)),
]
WholeNumber = Annotated[int, BeforeValidator(_whole_as_int)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_without_nul)]


class Message(BaseModel):
    """An OpenAI chat message. Further fields, such as `tool_calls`, are passed on."""

    model_config = ConfigDict(extra="allow", strict=True)

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = Field(
        None,
        description="Text, or a list of parts such as `text` and `image_url`.",
        json_schema_extra={"anyOf": [{"type": "string"}, {"type": "array"}, {"type": "null"}]},
    )

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        check_plain_json([self.content, self.model_extra])
        if isinstance(self.content, list):
            if not all(isinstance(part, dict) and isinstance(part.get("type"), str) for part in self.content):
                raise ValueError("each part of content must be an object with a type")
        elif not isinstance(self.content, str | None):
            raise ValueError("content must be text or a list of parts")
        if self.role == "user" and self.is_empty():
            raise ValueError("content must not be empty")
        return self

    def is_empty(self) -> bool:
        parts = self.content if isinstance(self.content, list) else [{"type": "text", "text": self.content}]
        return all(part["type"] == "text" and _is_blank(part.get("text")) for part in parts)


class Submission(BaseModel):
    """Give `prompt`, `prompt_url` or `messages`."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"prompt": "Name three rivers in Asia.", "max_tokens": 100}]},
    )

    prompt: Annotated[str, AfterValidator(_not_blank)] | None = Field(None, description="One user message.")
    prompt_url: Annotated[str, StringConstraints(max_length=2000)] | None = Field(
        None, description="`s3://BUCKET/NAME` of a UTF-8 text, in one of the tenant's `buckets`."
    )
    messages: Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)] | None = None
    model: Label | None = Field(
        None, description="A configured model, or the provider's name for one. By default, the default model."
    )
    lane: Label | None = Field(None, description="`default`, the lower `batch`, or one that is configured.")
    max_tokens: WholeNumber | None = Field(None, ge=1, le=10_000_000, description="Caps the answer.")
    temperature: float | None = Field(None, ge=0, le=2)
    params: Annotated[JsonObject, AfterValidator(_no_reserved_params)] | None = Field(
        None, description="Further fields for the provider, such as `top_p` or `tools`."
    )
    timeout_seconds: float | None = Field(None, ge=0.001, le=86_400, description="The deadline of each call.")
    max_attempts: WholeNumber | None = Field(None, ge=1, le=100)
    response_schema: Annotated[JsonObject, AfterValidator(check_response_schema)] | None = Field(
        None, description="A JSON Schema. The answer is validated against it, and comes back as `result.json`."
    )
    not_before: Moment | None = Field(None, description="The task waits until then.")
    deadline: Moment | None = Field(None, description="If it has not ended by then, it fails.")
    ordering_key: Label | None = Field(None, description="Tasks with the same key run one at a time, in order.")
    thread_id: Label | None = Field(None, description="As `ordering_key`, and the model sees the earlier turns.")
    callback_topic: TopicName | None = Field(None, description="Gets an event when the task ends.")
    callback_split: bool | None = Field(
        None, description="Send an event that is too large for Kafka in parts, rather than without its result."
    )
    webhook_url: Annotated[str, StringConstraints(max_length=2000)] | None = Field(
        None, description="Gets a signed POST when the task ends."
    )
    metadata: Annotated[JsonObject, AfterValidator(_small_enough)] | None = Field(
        None, description="Comes back with the task, and is not sent to the model. Up to 16 KB."
    )
    external_id: Label | None = Field(None, description="Your own id, to list by. Need not be unique.")
    idempotency_key: Label | None = Field(
        None, description="The same key and request give the same task. Also taken from `Idempotency-Key`."
    )

    @model_validator(mode="after")
    def _check_one_input(self) -> Self:
        if (self.prompt is None) + (self.messages is None) + (self.prompt_url is None) != 2:
            raise ValueError("give either prompt or messages" + (" or prompt_url" if self.prompt_url else ""))
        if self.ordering_key and self.thread_id:
            raise ValueError("give either ordering_key or thread_id: a thread is ordered by its id")
        if self.deadline and self.not_before and self.deadline <= self.not_before:
            raise ValueError("deadline must be later than not_before")
        if self.messages and all(message.is_empty() for message in self.messages):
            raise ValueError("messages must not all be empty")
        return self


class BulkSubmission(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"tasks": [{"prompt": "Name a river."}, {"prompt": "Name a lake."}]}]},
    )

    tasks: list[Submission] = Field(min_length=1, max_length=MAX_BULK)
