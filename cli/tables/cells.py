"""A cell's value, as text and as JSON."""

import json
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_ZERO_PADDED = re.compile(r"0[0\- ]*0")


class Formatted(NamedTuple):
    """A workbook's number or date, and how it is shown."""

    value: Any
    number_format: str | int  # A code, or the number of one that is built in.


def plain(cell: Any) -> Any:
    """Without its format, except that a postcode shown as 00501 is that text."""
    value = cell.value if isinstance(cell, Formatted) else cell
    if isinstance(value, float) and value.is_integer() and 1e15 <= abs(value) < 1e21:
        return int(Decimal(repr(value)))
    if not isinstance(cell, Formatted):
        return cell
    pattern = str(cell.number_format).replace("\\", "")
    if type(cell.value) is not int or cell.value < 0 or not _ZERO_PADDED.fullmatch(pattern):
        return cell.value
    digits = list(str(cell.value).zfill(pattern.count("0")))
    shown = [digits.pop() if mark == "0" else mark for mark in reversed(pattern)]
    return "".join(digits + shown[::-1])


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def text_of(cell: Any) -> str:
    match value := plain(cell):
        case None:
            return ""
        case bool() | list() | dict():
            return json_of(value)
        case datetime():
            return value.isoformat(" ")
        case timedelta():
            minutes, seconds = divmod(abs(value), timedelta(minutes=1))
            sign = "-" if value < timedelta() else ""
            return f"{sign}{minutes // 60}:{minutes % 60:02}:{str(seconds).removeprefix('0:00:')}"
    return str(value)


def json_of(cell: Any) -> str:
    match value := plain(cell):
        case Decimal():
            return str(value)
        case date() | time() | timedelta():
            value = text_of(value)
    return json.dumps(value, ensure_ascii=False, default=float)
