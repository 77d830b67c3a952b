"""The three shapes of a message on the submit topic. docs/schemas/submit.json is made from them."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel

from llmspool.json_input import JsonObject
from llmspool.settings.values import TopicName
from llmspool.tasks.submission import Label, Submission, WholeNumber

SendersId = Annotated[
    Label,
    BeforeValidator(lambda given: str(given) if type(given) is int else given, json_schema_input_type=Label | int),
    Field(description="The idempotency key, and the task's `external_id`."),
]


class MinimalMessage(Submission):
    """A submission with the sender's id."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"task_id": "a1", "prompt": "Name a river.", "attempt": 1}]}
    )

    task_id: SendersId = Field(exclude=True)
    attempt: WholeNumber | None = Field(None, exclude=True, description="The sender's own count. It is ignored.")


class Envelope(BaseModel):
    """Null, 0 and an empty text count as not given. Fields that a submission lacks too are ignored."""

    model_config = ConfigDict(
        strict=True,
        alias_generator=to_camel,
        json_schema_extra={"examples": [{"taskId": "order-7", "messageType": "SUMMARY", "content": {"total": 12}}]},
    )

    task_id: SendersId
    message_type: Annotated[str, Field(max_length=255)] | None = Field(None, description="Picks a prompt template.")
    source_topic: Annotated[str, Field(max_length=255)] | None = Field(None, description="Comes back in `metadata`.")
    content: str | JsonObject | list[Any]
    model: Annotated[str, Field(max_length=255)] | None = None
    max_tokens: WholeNumber | None = Field(None, ge=0, le=10_000_000)
    timeout_ms: WholeNumber | None = Field(None, ge=0, le=86_400_000, description="The deadline of each call.")
    callback_topic: TopicName | Annotated[str, Field(max_length=0)] | None = None
    retry_count: WholeNumber | None = Field(None, description="The sender's own count. It is ignored.")
    trace_id: Annotated[str, Field(max_length=255)] | None = Field(None, description="Comes back in `metadata`.")


# A sender would expect these to have an effect, so they are refused rather than ignored.
NOT_IN_ENVELOPE = {*Submission.model_fields, *map(to_camel, Submission.model_fields)} - {
    *map(to_camel, Envelope.model_fields),
    "metadata",
}


def json_schema() -> dict[str, Any]:
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A message on llm.submit"}
    return heading | TypeAdapter(Submission | MinimalMessage | Envelope).json_schema()


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
