"""From a record's bytes to its fields, and from a field to text. No error quotes the record."""

import base64
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

from llmspool.json_input import check_value_count, well_formed
from llmspool.refusals import FieldError, Invalid, Malformed

# How each kind of file begins, in base64.
_IMAGE_TYPES = {"/9j/": "jpeg", "iVBOR": "png", "R0lGOD": "gif", "UklGR": "webp"}
_IMAGE_URLS = ("data:image/", "https://", "http://", "s3://")


def read_json(value: bytes) -> Any:
    check_value_count(value)
    try:
        return from_json(value)
    except ValueError:
        pass
    try:
        return from_json(well_formed(value))
    except ValueError as error:
        hint = "; it begins as a Schema Registry's records do" if value.startswith(b"\0") else ""
        raise Malformed(FieldError("record", f"is not UTF-8 JSON: {error}{hint}")) from None


def read_text(value: bytes) -> dict[str, str]:
    try:
        return {"text": value.decode("utf-8-sig")}
    except UnicodeDecodeError as error:
        raise Malformed(FieldError("record", f"is not UTF-8 text, at byte {error.start}")) from None


def read_binary(value: bytes) -> str:
    return base64.b64encode(value).decode()


READERS: dict[str, Callable[[bytes], Any]] = {"json": read_json, "text": read_text, "binary": read_binary}


def as_fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"value": value}


def as_json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else "" if value is None else as_json(value)


def as_image_urls(found: Any) -> list[str]:
    return [_image_url(each) for each in (found if isinstance(found, list) else [found])]


def _image_url(image: Any) -> str:
    if isinstance(image, str):
        if image.startswith(_IMAGE_URLS):
            return image
        for start, kind in _IMAGE_TYPES.items():
            if image.startswith(start):
                return f"data:image/{kind};base64," + image.replace("\n", "").replace("\r", "")
    raise Invalid(FieldError("images", "finds neither a URL nor a JPEG, PNG, GIF or WebP image in base64"))
