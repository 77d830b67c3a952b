"""One JSON object a line, on standard error. No prompt, answer or secret may be passed in."""

import asyncio
import logging
import math
import sys
import time
import traceback
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson
import psycopg
from confluent_kafka import KafkaException

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
# Any other exception's text may quote the data it choked on.
_SAFE_TO_QUOTE = (psycopg.OperationalError, KafkaException, OSError)

_OPTIONS = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z

_threshold = logging.INFO
_unwritten: list[bytes] = []
_warned_at: dict[str, float] = {}


def configure(level: str) -> None:
    global _threshold
    _threshold = _LEVELS[level]
    logging.basicConfig(level=max(_threshold, logging.WARNING), handlers=[_LibraryLogs()], force=True)
    logging.captureWarnings(True)


def _emit(level: str, event: str, **fields: Any) -> None:
    write({"time": datetime.now(UTC), "level": level, "event": event, **fields})


def write(record: dict[str, Any]) -> None:
    """For a line that is written so often that copying its fields counts."""
    if _LEVELS[record["level"]] < _threshold:
        return
    _unwritten.append(orjson.dumps(record, str, _OPTIONS))
    if len(_unwritten) == 1:
        try:
            asyncio.get_running_loop().call_soon(flush)  # One write for each turn of the loop.
        except RuntimeError:
            flush()


def flush() -> None:
    global _unwritten
    lines, _unwritten = _unwritten, []
    sys.stderr.buffer.write(b"".join(lines))
    sys.stderr.buffer.flush()


info = partial(_emit, "info")
warning = partial(_emit, "warning")
error = partial(_emit, "error")


def now_and_then(event: str, **fields: Any) -> None:
    """A warning that could repeat many times a second. The same one is written every ten seconds at most."""
    if time.monotonic() - _warned_at.get(key := f"{event} {fields}", -math.inf) > 10:
        if len(_warned_at) > 1000:
            _warned_at.clear()
        _warned_at[key] = time.monotonic()
        warning(event, **fields)


def describe(exception: BaseException) -> dict[str, Any]:
    """The fields that say what went wrong without repeating anyone's content."""
    fields: dict[str, Any] = {"exception": type(exception).__name__}
    if isinstance(exception, _SAFE_TO_QUOTE):
        return fields | {"reason": str(exception).partition("\n")[0]}
    frames = traceback.extract_tb(exception.__traceback__)
    return fields | {"stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]}


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        exception = record.exc_info[1] if record.exc_info else None
        _emit(
            "error" if record.levelno >= logging.ERROR else "warning",
            # asyncio's further lines print the task, with its arguments and result.
            record.getMessage().partition("\n")[0],
            logger=record.name,
            **(describe(exception) if exception else {}),
        )
