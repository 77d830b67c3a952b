"""Turns the body of a request to OpenAI into a task."""

from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from llmspool.json_input import invalid
from llmspool.models.prices import BYTES_PER_TOKEN
from llmspool.refusals import FieldError, Invalid
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask, admit
from llmspool.tasks.submission import Submission
from llmspool.tenants.tenant import Tenant

Endpoint = Literal["/v1/chat/completions", "/v1/embeddings"]
CHAT: Endpoint = "/v1/chat/completions"
EMBEDDINGS: Endpoint = "/v1/embeddings"
MAX_INPUTS = 2048
_CALLERS_NAMES = {"params": "body", "response_schema": "response_format.json_schema.schema"}


def _check_input(given: Any) -> Any:
    """Text, tokens, or a list of either."""
    inputs = given if isinstance(given, list) and not _is_tokens(given) else [given]
    if not (inputs and all(each and (isinstance(each, str) or _is_tokens(each)) for each in inputs)):
        raise ValueError("must be text, a list of tokens, or a list of either, with none empty")
    if len(inputs) > MAX_INPUTS:
        raise ValueError(f"may hold {MAX_INPUTS:,} inputs at most")
    return given


def _is_tokens(given: Any) -> bool:
    return isinstance(given, list) and all(type(each) is int for each in given)


class EmbeddingsRequest(BaseModel):
    """As OpenAI's. Further fields, such as `dimensions`, go to the provider."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"examples": [{"input": "A river in Asia."}]})

    model: str | None = None
    input: Annotated[Any, AfterValidator(_check_input)]


def admit_request(spool: Spool, tenant: Tenant, endpoint: str, body: dict[str, Any], **fields: Any) -> NewTask:
    """`fields` are a submission's. The task's owner gets its error, so it never becomes a dead letter."""
    params = {name: value for name, value in body.items() if value is not None}  # OpenAI reads null as left out.
    fields.setdefault("model", params.pop("model", None))
    if endpoint == CHAT:
        return replace(admit(spool, tenant, _submission(fields | _chat_fields(params), params)), dismiss_failure=True)
    given = _validated(EmbeddingsRequest, {"input": params.pop("input", None)}).input
    # With the input as its prompt, a submission's checks and its idempotency serve here too.
    task = admit(spool, tenant, _submission(fields | {"prompt": to_json(given).decode()}, params), "", EMBEDDINGS)
    stored = to_json({"input": given, "params": params})
    return replace(
        task,
        endpoint="embeddings",
        body=stored,
        size=len(stored),
        input_estimate=len(stored) // (2 if _is_tokens(given) or _is_tokens(given[0]) else BYTES_PER_TOKEN) + 1,
        max_tokens=1,  # Or limits would set a whole answer's tokens aside for it.
        dismiss_failure=True,
    )


def _chat_fields(params: dict[str, Any]) -> dict[str, Any]:
    """Takes out of `params` what a submission has a field for."""
    if "messages" not in params:
        raise Invalid(FieldError("messages", "is required"))
    if params.pop("n", 1) != 1:
        raise Invalid(FieldError("n", "is not supported above 1: send a request for each choice"))
    if "audio" in params or params.get("modalities", ["text"]) != ["text"]:
        raise Invalid(FieldError("modalities", "only text answers are supported"))
    params.pop("stream", None)
    params.pop("stream_options", None)
    fields = {
        "messages": params.pop("messages"),
        "max_tokens": params.pop("max_completion_tokens", params.pop("max_tokens", None)),
        "temperature": params.pop("temperature", None),
    }
    match fields["messages"]:  # The commonest request is stored the same as a prompt, which is far quicker to check.
        case [{"role": "user", "content": str(prompt)} as only] if len(only) == 2 and prompt.strip():
            fields["prompt"], fields["messages"] = prompt, None
    match params.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            fields["response_schema"] = schema
            del params["response_format"]
        case {"type": "json_schema"}:
            raise Invalid(FieldError(_CALLERS_NAMES["response_schema"], "must be a JSON Schema"))
    return fields


def _submission(fields: dict[str, Any], params: dict[str, Any]) -> Submission:
    params.pop("model", None)
    submission: Submission = _validated(Submission, fields | {"params": params} if params else fields)
    return submission


def _validated(model: type[BaseModel], fields: dict[str, Any]) -> Any:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_context=False, include_input=False)
    raise invalid([{**each, "loc": [_CALLERS_NAMES.get(str(part), part) for part in each["loc"]]} for each in errors])
