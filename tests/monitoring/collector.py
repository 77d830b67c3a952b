"""An OTLP receiver on loopback, and a reader of /metrics."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.parser import text_string_to_metric_families


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.raw, self.keys = [], [], set()
        self.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def watch(self, deployment, **further):
        """For the roles that it starts from now on."""
        lines = [f"{name}={value}\n" for name, value in (self.variables | further).items()]
        (deployment.data_dir / ".env").write_text("".join(lines))

    def trace(self, trace_id):
        return sorted((span for span in self.spans if span.trace == trace_id), key=lambda span: span.start)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.raw.append(body)
        self.server.keys.add(self.headers["x-key"])
        self.server.spans += [
            _plain(span, _attributes(of_process.resource))
            for of_process in ExportTraceServiceRequest.FromString(body).resource_spans
            for of_scope in of_process.scope_spans
            for span in of_scope.spans
        ]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def _plain(span, resource):
    return SimpleNamespace(
        name=span.name,
        kind=Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
        service=resource["service.name"],
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        links=[link.span_id.hex() for link in span.links],
        start=span.start_time_unix_nano,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        attributes=_attributes(span),
    )


def _attributes(owner):
    return {each.key: _value(each.value) for each in owner.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)


class Scrape:
    def __init__(self, *texts):
        self.text = "".join(texts)
        self.samples = [
            each for text in texts for family in text_string_to_metric_families(text) for each in family.samples
        ]

    @classmethod
    def of(cls, *roles):
        with httpx.Client(trust_env=False, verify=False, timeout=30) as client:
            return cls(*(client.get(f"{role.url}/metrics").raise_for_status().text for role in roles))

    def __call__(self, name, **labels):
        """The sum of the series that match; None if there is none."""
        found = [
            each for each in self.samples if each.name == f"llmspool_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(each.value for each in found) if found else None
