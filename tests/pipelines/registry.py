"""The part of a Schema Registry that a consumer asks."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "note", "type": ["null", "string"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "photo", "type": "bytes"},
    ],
}


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro_order(note, schema_id=1):
    fastavro.schemaless_writer(
        payload := io.BytesIO(), ORDER, {"note": note, "at": 1_798_761_600_000, "photo": b"\xff\xfe"}
    )
    return framed(schema_id, payload.getvalue())


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = {1: {"schema": json.dumps(ORDER)}}
        self.failure = None  # A status and a body, for every request.
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        schema = self.server.schemas.get(int(self.path.partition("?")[0].removeprefix("/schemas/ids/")))
        missing = 404, json.dumps({"error_code": 40403, "message": "Schema not found"})
        status, body = self.server.failure or ((200, json.dumps(schema)) if schema else missing)
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
