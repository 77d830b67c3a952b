"""Pipelines, and the templates that a Kafka submission picks by `messageType`. docs/pipelines.md describes them."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from llmspool.settings.values import Name, TopicName

SUBMIT = "submit"  # The built-in pipeline.
PersonalData = Literal["email", "phone", "card", "id", "iban"]
Keep = Literal["start", "end", "both"]
Start = Literal["latest", "earliest"] | datetime


# The checks import what they need, so that a deployment without pipelines never loads it.
def _check_expression(text: str) -> str:
    from llmspool.pipelines.expressions import check_expression

    return check_expression(text)


def _check_template(text: str) -> str:
    from llmspool.pipelines.templates import Template

    Template(text)
    return text


def _check_region(region: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if region not in SUPPORTED_REGIONS:
        raise ValueError("must be a country's code, such as DE")
    return region


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _read_schema(given: Any) -> Any:
    try:
        return json.loads(Path(given).read_bytes()) if isinstance(given, str) else given
    except (OSError, ValueError) as error:
        raise ValueError(f"{given} cannot be read as JSON: {error}") from None


def _read_start(given: Any) -> Any:
    if given in ("latest", "earliest"):
        return given
    try:
        if (moment := datetime.fromisoformat(str(given))).tzinfo:
            return moment
    except ValueError:
        pass
    raise ValueError("must be latest, earliest, or a time with its zone, such as 2027-01-02T09:30:00Z")


Expression = Annotated[str, AfterValidator(_check_expression)]
TemplateText = Annotated[str, Field(min_length=1), AfterValidator(_check_template)]


class TaskOptions(BaseModel):
    """As in a submission."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    model: str | None = None
    lane: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    params: dict[str, Any] | None = None
    timeout_seconds: float | None = None
    max_attempts: int | None = None
    response_schema: Annotated[dict[str, Any] | None, BeforeValidator(_read_schema)] = None

    def options(self) -> dict[str, Any]:
        return {name: value for name in TaskOptions.model_fields if (value := getattr(self, name)) is not None}

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        from llmspool.json_input import invalid
        from llmspool.tasks.submission import Submission

        try:
            Submission(prompt="?", **self.options())
        except ValidationError as error:
            raise ValueError(str(invalid(error.errors()))) from None
        return self


class PromptSettings(TaskOptions):
    prompt: TemplateText
    system: TemplateText | None = None
    truncate: int | None = Field(None, ge=1)
    truncate_keep: Keep = "start"


class RouteSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    when: Expression
    topic: TopicName


class PipelineSettings(PromptSettings):
    source: TopicName
    group: TopicName | None = None
    tenant: Name = "default"
    start: Annotated[Start, PlainValidator(_read_start)] = "latest"
    format: Literal["json", "text", "binary", "avro", "json_schema"] = "json"
    after: list[Literal["succeeded", "failed", "cancelled"]] = Field(["succeeded"], min_length=1)

    filter: Expression | None = None
    select: Expression | None = None
    images: Expression | None = None
    ordering_key: Expression | None = None
    thread_id: Expression | None = None
    external_id: Expression | None = None
    idempotency_key: Expression | None = None
    carry: Expression | None = None

    redact: list[PersonalData] = []
    redact_fields: list[Annotated[str, Field(pattern=r"^[^.*\[\]]+(\.[^.*\[\]]+)*$")]] = []
    redact_patterns: list[Annotated[str, AfterValidator(_check_pattern)]] = []
    phone_regions: list[Annotated[str, AfterValidator(_check_region)]] = ["US", "CN", "GB"]

    output: TopicName | None = None
    split: bool = False
    routes: list[RouteSettings] = []

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.ordering_key and self.thread_id:
            raise ValueError("give either ordering_key or thread_id: a thread is ordered by its id")
        if self.routes and self.response_schema is None:
            raise ValueError("routes need a response_schema, since only a validated answer is routed")
        if self.redact_fields and self.format in ("text", "binary"):
            raise ValueError(f"a {self.format} record has no fields for redact_fields; use redact_patterns")
        return self
