"""A task's `response_schema`: which schemas are accepted, and whether an answer fits one."""

from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
from pydantic_core import from_json, to_json

from llmspool.json_input import check_plain_json
from llmspool.tasks.schema_cost import steps_by_depth

MAX_SCHEMA_BYTES = 64 * 1024
MAX_PROBLEMS = 5
MAX_PROBLEM_LENGTH = 300
# Validation holds the event loop, and a step that collects errors is far dearer than one that does not.
MAX_STEPS = 20_000_000
MAX_STEPS_EXPLAINED = 200_000
# A schema must leave room for an answer of this depth.
_ORDINARY_DEPTH = 3
# This engine takes linear time, and so has no lookaround and no backreferences.
_PATTERNS = jsonschema_rs.RegexOptions(size_limit=1024 * 1024, dfa_size_limit=256 * 1024)


class ResponseSchema:
    def __init__(self, text: bytes) -> None:
        if len(text) > MAX_SCHEMA_BYTES:
            raise ValueError(f"is over {MAX_SCHEMA_BYTES:,} bytes as JSON")
        self.text = text.decode()
        self.document: dict[str, Any] = check_plain_json(from_json(text))
        self._steps = steps_by_depth(self.document)
        if self._steps[_ORDINARY_DEPTH] > MAX_STEPS_EXPLAINED:
            raise ValueError("has references that multiply into too many checks")
        try:
            self._validator = jsonschema_rs.validator_for(
                self.document, offline=True, validate_formats=True, pattern_options=_PATTERNS, mask="the value"
            )
        except jsonschema_rs.ValidationError as error:
            hint = " (patterns must be small, with no lookaround or backreference)" if "regex" in error.message else ""
            raise ValueError(f"is not a valid JSON Schema: {_describe(error)}{hint}") from None
        except jsonschema_rs.ReferencingError as error:
            raise ValueError(f"is not a valid JSON Schema: {error.message[:MAX_PROBLEM_LENGTH]}") from None

    def problems(self, answer: Any) -> list[str]:
        """Empty if the answer fits. It must have passed `check_plain_json`. None of its values is quoted."""
        steps = self._steps_for(answer)
        if steps > MAX_STEPS:
            return ["it is too large or too deeply nested to check"]
        if self._validator.is_valid(answer):
            return []
        if steps > MAX_STEPS_EXPLAINED:
            return ["it does not fit the schema"]
        return [_describe(error) for error in islice(self._validator.iter_errors(answer), MAX_PROBLEMS)]

    def _steps_for(self, answer: Any) -> int:
        total, level = 0, [answer]
        for steps in self._steps:
            total += steps * len(level)
            nested = (each for each in level if isinstance(each, dict | list))
            if not (level := [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]):
                break
        return total


_compiled = lru_cache(maxsize=128)(ResponseSchema)


def compile_schema(schema: dict[str, Any]) -> ResponseSchema:
    """Raises ValueError, worded to follow the field's name."""
    return _compiled(to_json(schema))


def check_response_schema(schema: dict[str, Any]) -> dict[str, Any]:
    compile_schema(schema)
    return schema


def _describe(error: jsonschema_rs.ValidationError) -> str:
    return f"at /{'/'.join(map(str, error.instance_path))}: {error.message}"[:MAX_PROBLEM_LENGTH]
