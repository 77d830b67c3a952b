"""Sets the OpenTelemetry SDK up. It reads the OTEL_ variables itself."""

import logging
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def new_provider(role: str) -> TracerProvider:
    """It is not made the global one, so no library adds spans that nobody has checked for content."""
    logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": f"llmspool-{role}"}))
    resource = Resource({"service.version": version("llmspool"), "llmspool.role": role}).merge(resource)
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a malformed header, which usually holds the collector's key."""
    record.msg, record.args = "OTEL_EXPORTER_OTLP_HEADERS: an entry that is not NAME=VALUE is left out", ()
    return True
