"""Traces, off unless the standard OTEL_ variables name a collector. While off, nothing of the SDK is imported."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from llmspool.telemetry import log

if TYPE_CHECKING:
    from llmspool.telemetry.spans import Spans

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")

spans: "Spans | None" = None


def valid_traceparent(given: bytes | str | None) -> str | None:
    text = given.decode("latin-1") if isinstance(given, bytes) else given
    return text if text and _TRACEPARENT.fullmatch(text) else None


def traceparent_for_task(given: bytes | str | None) -> str | None:
    """What to store with a task, given the `traceparent` header that it came with."""
    parent = valid_traceparent(given)
    return spans.created(parent) if spans else parent


@contextlib.contextmanager
def exporting(role: str, variables: Mapping[str, str]) -> Iterator[None]:
    """A platform may set the variables for all its programs, so ones that we cannot follow stop only the traces."""
    global spans
    try:
        if wanted(variables):
            from llmspool.telemetry.exporter import new_provider
            from llmspool.telemetry.spans import Spans

            # The SDK does not read .env.
            os.environ.update({name: value for name, value in variables.items() if name.startswith("OTEL_")})
            spans = Spans(new_provider(role))
    except ValueError as error:
        log.error("tracing is off", reason=str(error))
    try:
        yield
    finally:
        if spans:
            spans.close()
            spans = None


def wanted(variables: Mapping[str, str]) -> bool:
    """Raises ValueError for traces that are wanted in a way that is not on offer."""

    def otlp(setting: str) -> tuple[str, str]:
        names = f"OTEL_EXPORTER_OTLP_TRACES_{setting}", f"OTEL_EXPORTER_OTLP_{setting}"
        return next(((name, variables[name].strip()) for name in names if name in variables), ("", ""))

    exporter = variables.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    (endpoint_name, endpoint), (protocol_name, protocol) = otlp("ENDPOINT"), otlp("PROTOCOL")
    if variables.get("OTEL_SDK_DISABLED", "").strip().lower() == "true" or exporter == "none":
        return False
    if not (exporter or endpoint):
        return False
    if exporter not in ("", "otlp"):
        raise ValueError("OTEL_TRACES_EXPORTER: must be otlp or none")
    if protocol not in ("", "http/protobuf"):
        raise ValueError(f"{protocol_name}: must be http/protobuf, which collectors take on port 4318")
    if endpoint and not ((url := urlsplit(endpoint)).scheme in ("http", "https") and url.hostname):
        raise ValueError(f"{endpoint_name}: must be an http:// or https:// URL")
    return True
