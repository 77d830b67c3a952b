"""Reads JSON that others wrote, within limits, and says where it is wrong."""

import codecs
import contextlib
import math
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic_core import from_json

from llmspool.refusals import FieldError, Invalid, Malformed, TooLarge

MAX_DEPTH = 64
# A parsed value takes up to 100 times its bytes, so a size limit alone does not bound memory.
MAX_VALUES = 500_000
MAX_ERRORS_REPORTED = 20
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_HIGH, _LOW = "[dD][89abAB][0-9a-fA-F]{2}", "[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rf"\\u(?:{_HIGH}(?!\\u{_LOW})|(?<!\\u{_HIGH}\\u){_LOW})")
_BARE_WORD = string.ascii_letters + string.digits + "+-."
_POSITION = re.compile(r"at line (\d+) column (\d+)")

Model = TypeVar("Model", bound=BaseModel)


def parse_model(model: type[Model], raw: bytes) -> Model:
    check_value_count(raw)
    try:
        return model.model_validate_json(raw)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_context=False, include_input=False)
    if errors[0]["type"] != "json_invalid":
        raise invalid(errors)
    if (repaired := well_formed(raw)) != raw:
        return parse_model(model, repaired)
    message = errors[0]["msg"]
    field = _field_before_error(raw, message)
    if "recursion limit" in message:
        raise Invalid(FieldError(field, TOO_DEEP))
    raise Malformed(FieldError(field, message))


def parse_leniently(raw: bytes) -> Any:
    """For text that was paid for: broken characters become U+FFFD. Raises ValueError if it is not JSON."""
    check_value_count(raw)
    try:
        return from_json(raw)
    except ValueError:
        return from_json(well_formed(raw).decode(errors="replace"))


def well_formed(raw: bytes) -> bytes:
    """Drops a byte order mark, and replaces lone surrogates, which no UTF-8 text can hold."""
    # Escaped backslashes are hidden behind a character that Latin-1 lacks, so that they start no escape.
    text = raw.removeprefix(codecs.BOM_UTF8).decode("latin-1").replace("\\\\", "\u0100")
    return _LONE_SURROGATE.sub(r"\\ufffd", text).replace("\u0100", "\\\\").encode("latin-1")


def check_value_count(raw: bytes) -> None:
    if len(raw) <= MAX_VALUES or _separators(raw) <= MAX_VALUES:
        return
    # Each value has at most a key and itself as strings, so stripping can stop there.
    if _separators(_STRING.sub(b"", raw, count=2 * MAX_VALUES + 2)) > MAX_VALUES:
        raise TooLarge(f"The JSON holds more than {MAX_VALUES:,} values.")


def _separators(raw: bytes) -> int:
    return raw.count(b",") + raw.count(b"[") + raw.count(b"{")


def invalid(errors: Sequence[Mapping[str, Any]]) -> Invalid:
    def describe(error: Mapping[str, Any]) -> FieldError:
        unknown = error["type"] == "extra_forbidden"
        message = "is not a known field" if unknown else error["msg"].removeprefix("Value error, ")
        return FieldError(_field_name(error["loc"]), message)

    return Invalid(*map(describe, errors[:MAX_ERRORS_REPORTED]))


def _field_name(path: Iterable[str | int]) -> str:
    return ".".join(str(part)[:80] for part in path) or "body"


def _field_before_error(raw: bytes, message: str) -> str:
    """The field the parser had reached, found by parsing only what comes before the error."""
    position = _POSITION.search(message)
    if position is None:
        return "body"
    lines = raw.split(b"\n", int(position[1]) - 1)
    end = len(raw) - len(lines[-1]) + int(position[2])
    # A key shows only once it has a value, so the broken one is swapped for 0.
    sound = raw[: max(end - 1, 0)].decode(errors="ignore").rstrip(_BARE_WORD) + "0 "
    if "recursion limit" in message:  # Back out of the deepest levels, or this would trip the limit too.
        sound = sound[: max(sound.rfind("["), sound.rfind("{"))]
    with contextlib.suppress(ValueError):
        value = from_json(sound, allow_partial="trailing-strings")
        path: list[str | int] = []
        while value and isinstance(value, dict | list) and len(path) < 3:
            key: Any = next(reversed(value)) if isinstance(value, dict) else len(value) - 1
            path.append(key)
            value = value[key]
        return _field_name(path)
    return "body"


def check_plain_json(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inner: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                inner.extend(item.values())
            elif isinstance(item, list):
                inner.extend(item)
            elif isinstance(item, float) and not math.isfinite(item):
                raise ValueError("holds NaN or an infinite number, which JSON cannot carry")
        if not inner:
            return value
        level = inner
    raise ValueError(TOO_DEEP)


JsonObject = Annotated[dict[str, Any], AfterValidator(check_plain_json)]
