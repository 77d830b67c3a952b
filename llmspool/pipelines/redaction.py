"""Takes named fields and personal data out of a record."""

from collections.abc import Iterator
from typing import Any

from llmspool.pipelines.own_patterns import OwnPatterns
from llmspool.pipelines.personal_data import finder
from llmspool.refusals import FieldError, Invalid
from llmspool.settings.pipelines import PipelineSettings

REDACTED = "[redacted]"


class Redactor:
    def __init__(self, config: PipelineSettings) -> None:
        self._paths = tuple(f".{path.casefold()}" for path in config.redact_fields)
        self._finders = {f"[{kind}]": finder(kind, config.phone_regions) for kind in config.redact}
        self._own = OwnPatterns(config.redact_patterns) if config.redact_patterns else None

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
        if not (self._finders or self._own):
            return value
        texts = list(set(_texts_in(value, names=True)))
        own = self._own.find(texts) if self._own else [[]] * len(texts)
        if own is None:
            raise Invalid(FieldError("redact_patterns", "take too long on this record"))
        changes = {}
        for text, own_spans in zip(texts, own, strict=True):
            spans = [(*span, label) for label, find in self._finders.items() for span in find(text)]
            if spans := spans + [(*span, REDACTED) for span in own_spans]:
                changes[text] = _covered(text, spans)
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
