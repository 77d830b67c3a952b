"""Makes a result event fit into Kafka's messages: by leaving the result out, or in parts."""

from collections.abc import Iterator

import orjson
from msgspec.structs import replace

from llmspool.kafka.clients import BATCH_BYTES
from llmspool.outbox.store import SUBJECT_HEADER, Outgoing

SPLIT_HEADER = "llmspool_split"
# For the key, the headers and what a part has around its text.
OVERHEAD_BYTES = 4096
# As a JSON string, JSON can double in length.
CHUNK_BYTES = (BATCH_BYTES - OVERHEAD_BYTES) // 2
_KEPT_WITH_LINK = ("v", "id", "type", "timestamp", "rule", "pipeline")


def smaller(message: Outgoing) -> list[Outgoing]:
    """What to send in place of a message that is too large: itself, unless it is a whole result event."""
    headers = message.headers or {}
    if SUBJECT_HEADER not in headers or len(message.payload) + OVERHEAD_BYTES <= BATCH_BYTES:
        return [message]
    event = orjson.loads(message.payload)
    if "data" not in event:
        return [message]
    task = event["data"]
    if SPLIT_HEADER not in headers:
        short = {name: event[name] for name in _KEPT_WITH_LINK if name in event}
        linked = short | {"data": task | {"result": None}, "link": f"/tasks/{task['id']}"}
        with_carried = orjson.dumps(event | linked)
        fits = len(with_carried) + OVERHEAD_BYTES <= BATCH_BYTES
        return [replace(message, payload=with_carried if fits else orjson.dumps(linked))]
    common = {name: event[name] for name in ("v", "id", "type")}
    common |= {"task_id": task["id"], "external_id": task["external_id"]}
    chunks = list(_chunks(message.payload))
    return [
        replace(
            message,
            payload=orjson.dumps(common | {"seq": seq, "totalSeq": len(chunks), "chunk": chunk}),
            headers=headers | {"ce_id": f"{event['id']}/{seq}"},
        )
        for seq, chunk in enumerate(chunks, 1)
    ]


def _chunks(text: bytes) -> Iterator[str]:
    start = 0
    while start < len(text):
        chunk = text[start : start + CHUNK_BYTES].decode(errors="ignore")  # Leaves a cut character to the next.
        start += len(chunk.encode())
        yield chunk
