"""Takes named fields and personal data out of a record."""

from collections.abc import Iterator
from typing import Any

from llmspool.pipelines.matching import REDACTED, Matcher
from llmspool.refusals import FieldError, Invalid
from llmspool.settings.pipelines import PipelineSettings


class Redactor:
    def __init__(self, config: PipelineSettings) -> None:
        self._paths = tuple(f".{path.casefold()}" for path in config.redact_fields)
        searches = config.redact or config.redact_patterns
        self._matcher = Matcher(config.redact, config.phone_regions, config.redact_patterns) if searches else None

    def hide_fields(self, fields: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The record without the named fields' values, and those values."""
        hidden: list[str] = []

        def walk(value: Any, path: str) -> Any:
            if path.endswith(self._paths) and value is not None:
                hidden.extend(_texts_in(value, names=False))
                return REDACTED
            if isinstance(value, dict):
                return {name: walk(each, f"{path[-1000:]}.{name.casefold()}") for name, each in value.items()}
            return [walk(each, path) for each in value] if isinstance(value, list) else value

        return walk(fields, "") if self._paths else fields, hidden

    def scrub(self, value: Any) -> Any:
        """Replaces what the patterns find, in texts, numbers and names at any depth."""
        if self._matcher is None:
            return value
        texts = list(set(_texts_in(value, names=True)))
        if (found := self._matcher.find(texts)) is None:
            raise Invalid(FieldError("redact_patterns", "take too long on this record"))
        changes = {text: _covered(text, spans) for text, spans in zip(texts, found, strict=True) if spans}
        return _changed(value, changes) if changes else value


def _text_of(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():  # As a spreadsheet leaves a phone number.
        value = int(value)
    return str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def _texts_in(value: Any, *, names: bool) -> Iterator[str]:
    level = [value]
    for each in level:
        if isinstance(each, dict):
            level += [*each.values(), *(each if names else ())]
        elif isinstance(each, list):
            level += each
        elif text := _text_of(each):
            yield text


def _covered(text: str, spans: list[tuple[int, int, str]]) -> str:
    """Spans that overlap go together, under the label of the first and longest."""
    parts, done = [], 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            parts += [text[done:start], label]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _changed(value: Any, changes: dict[str, str]) -> Any:
    if isinstance(value, dict):  # A number keeps redacted names apart.
        return {
            f"{changes[name]} {number}" if name in changes else name: _changed(each, changes)
            for number, (name, each) in enumerate(value.items(), 1)
        }
    if isinstance(value, list):
        return [_changed(each, changes) for each in value]
    return changes.get(_text_of(value) or "", value)
