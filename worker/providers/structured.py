"""Asks for an answer that fits a schema, reads it, and asks again if it does not fit."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from llmspool.json_input import check_plain_json, check_value_count, well_formed
from llmspool.refusals import TooLarge
from llmspool.tasks.response_schema import ResponseSchema
from worker.providers.completion import without_thinking
from worker.providers.quirks import Quirks

MAX_ANSWER_KEPT = 8000
_FENCE = re.compile(r"```[a-zA-Z]*")


class Repair(BaseModel):
    """What one attempt tells the next. It is stored."""

    version: Literal[1] = 1
    count: int = 0
    answer: str = ""
    problem: str = ""
    prompt_only: bool = False  # The provider refused the response format.

    @classmethod
    def load(cls, stored: bytes | None) -> Self:
        try:
            return cls.model_validate_json(stored) if stored else cls()
        except ValidationError:  # A newer release wrote it. Starting afresh costs only a call.
            return cls()

    def after(self, answer: str, problem: str) -> Self:
        kept = without_thinking(answer)[:MAX_ANSWER_KEPT]
        return self.model_copy(update={"count": self.count + 1, "answer": kept, "problem": problem})

    def dump(self) -> bytes:
        return self.model_dump_json().encode()


def ask_for(schema: ResponseSchema, request: dict[str, Any], quirks: Quirks, repair: Repair) -> None:
    request.pop("response_format", None)
    wanted = None if repair.prompt_only else _response_format(schema.document, quirks)
    if wanted:
        request["response_format"] = wanted
    # Elsewhere a schema may only constrain the sampling, unseen by the model, or be ignored.
    if not (wanted and wanted["type"] == "json_schema" and quirks.subset):
        _instruct(request["messages"], f"Answer with only JSON that fits this JSON Schema:\n{schema.text}")
    if repair.problem:
        request["messages"] += [
            {"role": "assistant", "content": repair.answer},
            {"role": "user", "content": f"That answer cannot be used: {repair.problem}\nSend only the corrected JSON."},
        ]


def _response_format(schema: dict[str, Any], quirks: Quirks) -> dict[str, Any] | None:
    if quirks.structured_output == "json_schema":
        if quirks.subset is None:
            return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        if strict := quirks.subset.fit(schema):
            return {"type": "json_schema", "json_schema": {"name": "answer", "schema": strict, "strict": True}}
    if quirks.structured_output != "prompt" and schema.get("type") == "object":
        return {"type": "json_object"}
    return None


def _instruct(messages: list[dict[str, Any]], instruction: str) -> None:
    """Many chat templates take only one system message, and only at the start."""
    first = messages[0]
    if first["role"] not in ("system", "developer"):
        messages.insert(0, {"role": "system", "content": instruction})
    elif isinstance(first.get("content"), list):
        first["content"].append({"type": "text", "text": instruction})
    else:
        first["content"] = f"{first.get('content') or ''}\n\n{instruction}"


def parse_answer(text: str, schema: ResponseSchema) -> Any:
    """Raises ValueError with what is wrong, in words for the model."""
    text = without_thinking(text)
    try:
        value = _parse(text)
    except ValueError:
        if (fence := _FENCE.search(text)) is None:
            raise
        value = _parse(text[fence.end() :].rsplit("```", 1)[0])
    if problems := schema.problems(value):
        raise ValueError("; ".join(problems))
    return value


def _parse(text: str) -> Any:
    raw = text.encode()
    try:
        check_value_count(raw)
        return check_plain_json(from_json(well_formed(raw)))
    except (ValueError, TooLarge) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
