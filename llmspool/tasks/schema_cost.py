"""Bounds the work of validating against a JSON Schema: references can make it endless or exponential."""

from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import unquote

from llmspool.json_input import MAX_DEPTH

MAX_SUBSCHEMAS = 2000
MAX_PATTERNS = 100
MAX_CHAIN = 32

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ONE_MEMBER = ("properties", "prefixItems", "additionalProperties", "additionalItems")
_ANY_MEMBER = ("items", "patternProperties", "contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties")
_NOT_APPLIED = ("$defs", "definitions", "contentSchema")
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}


class _Node(NamedTuple):
    """The ids of a schema's subschemas, by what they apply to."""

    same_value: list[int]
    one_member: list[int]  # No member of the value meets two of these.
    any_member: list[int]
    passes: int


def steps_by_depth(schema: dict[str, Any]) -> list[int]:
    """For each depth of an answer, the most subschemas that one of its values and those around it can meet."""
    nodes = _nodes(schema)
    order = _in_order(nodes)
    steps, inner = [], dict.fromkeys(nodes, 0)
    for _ in range(MAX_DEPTH + 1):
        level: dict[int, int] = {}
        for each in order:
            node = nodes[each]
            members = max(map(inner.__getitem__, node.one_member), default=0)
            members += sum(map(inner.__getitem__, node.any_member))
            level[each] = 1 + node.passes * (members + sum(map(level.__getitem__, node.same_value)))
        steps.append(level[id(schema)])
        if level == inner:
            break
        inner = level
    return steps + steps[-1:] * (MAX_DEPTH + 1 - len(steps))


def _nodes(root: dict[str, Any]) -> dict[int, _Node]:
    nodes: dict[int, _Node] = {}
    unseen, patterns = [root], 0
    while unseen:
        if id(schema := unseen.pop()) in nodes:
            continue
        # These would change what a reference points to.
        for keyword in ("$dynamicRef", "$recursiveRef", *(() if schema is root else ("$id", "id"))):
            if keyword in schema:
                raise ValueError(f"may not use {keyword} in a subschema")
        same, one, every = (_subschemas(schema, each) for each in (_SAME_VALUE, _ONE_MEMBER, _ANY_MEMBER))
        if "$ref" in schema and isinstance(target := _resolve(root, schema["$ref"]), dict):
            same.append(target)
        passes = 3 if "unevaluatedProperties" in schema or "unevaluatedItems" in schema else 1
        nodes[id(schema)] = _Node([*map(id, same)], [*map(id, one)], [*map(id, every)], passes)
        unseen += same + one + every + _subschemas(schema, _NOT_APPLIED)
        by_pattern = schema.get("patternProperties")
        patterns += ("pattern" in schema) + (len(by_pattern) if isinstance(by_pattern, dict) else 0)
        if len(nodes) > MAX_SUBSCHEMAS or patterns > MAX_PATTERNS:
            raise ValueError(f"has more than {MAX_SUBSCHEMAS:,} subschemas or {MAX_PATTERNS} patterns")
    return nodes


def _subschemas(schema: dict[str, Any], keywords: tuple[str, ...]) -> list[dict[str, Any]]:
    found: list[Any] = []
    for keyword in filter(schema.__contains__, keywords):
        value = schema[keyword]
        if keyword in _BY_NAME and isinstance(value, dict):
            value = list(value.values())
        found += value if isinstance(value, list) else [value]
    return [each for each in found if isinstance(each, dict)]


def _resolve(root: dict[str, Any], reference: Any) -> Any:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise ValueError('may refer only to its own parts, as in "#/$defs/name"')
    target: Any = root
    try:
        for part in unquote(reference).split("/")[1:]:
            target = target[int(part) if isinstance(target, list) else part.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"refers to {reference[:80]}, which it does not hold") from None
    return target


def _in_order(nodes: dict[int, _Node]) -> list[int]:
    """Each schema comes after those that it applies to the same value."""
    try:
        order = list(TopologicalSorter({each: node.same_value for each, node in nodes.items()}).static_order())
    except CycleError:
        raise ValueError("has references that form a loop") from None
    chains: dict[int, int] = {}
    for each in order:
        chains[each] = 1 + max(map(chains.__getitem__, nodes[each].same_value), default=0)
    if max(chains.values()) > MAX_CHAIN:
        raise ValueError(f"has a chain of more than {MAX_CHAIN} references or combinations")
    return order
