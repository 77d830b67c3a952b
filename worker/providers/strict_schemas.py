"""The parts of JSON Schema that OpenAI and Anthropic can enforce. They answer any other with a 400."""

from typing import Any, NamedTuple

_ANNOTATIONS = frozenset({"title", "description"})
_SHARED = _ANNOTATIONS | {"type", "enum", "const", "anyOf", "$ref", "$defs", "definitions", "pattern", "format"}
_SHARED |= {"properties", "required", "additionalProperties", "items"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


class _DoesNotFit(Exception):
    pass


class Subset(NamedTuple):
    keywords: frozenset[str]
    all_required: bool

    def fit(self, schema: dict[str, Any]) -> dict[str, Any] | None:
        """The schema with its objects closed, which only narrows it. None if it needs more than this subset."""
        if schema.get("type") != "object":
            return None
        try:
            return self._closed({keyword: value for keyword, value in schema.items() if keyword != "$schema"})
        except _DoesNotFit:
            return None

    def _closed(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict) or not self._allows(schema):
            raise _DoesNotFit
        closed = dict(schema)
        for keyword in schema.keys() & {"properties", "$defs", "definitions"}:
            if not isinstance(schema[keyword], dict):
                raise _DoesNotFit
            closed[keyword] = {name: self._closed(each) for name, each in schema[keyword].items()}
        if "anyOf" in schema:
            closed["anyOf"] = [self._closed(each) for each in schema["anyOf"]]
        if _may_be(schema, "array"):
            closed["items"] = self._closed(schema.get("items"))
        if _may_be(schema, "object"):
            closed["additionalProperties"] = False
        return closed

    def _allows(self, schema: dict[str, Any]) -> bool:
        if not schema.keys() <= self.keywords or schema.get("format") not in _FORMATS:
            return False
        if "$ref" in schema:
            return len(schema) == 1
        if "anyOf" in schema:
            return "type" not in schema
        if not _may_be(schema, "object"):
            return "type" in schema
        names, required = set(schema.get("properties", ())), set(schema.get("required", ()))
        complete = names == required if self.all_required else names >= required
        return bool(names) and complete and schema.get("additionalProperties", False) is False


def _may_be(schema: dict[str, Any], kind: str) -> bool:
    kinds = schema.get("type")
    return kind in kinds if isinstance(kinds, list) else kind == kinds


OPENAI_SUBSET = Subset(_SHARED | _BOUNDS, all_required=True)
ANTHROPIC_SUBSET = Subset(_SHARED | {"default"}, all_required=False)
