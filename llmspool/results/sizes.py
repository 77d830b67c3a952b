"""Makes a result event fit into Kafka's messages: by leaving the result out, or in parts."""

from collections.abc import Iterator

import orjson

from llmspool.outbox.store import Outgoing

# For the key, the headers and what a part has around its text.
OVERHEAD_BYTES = 4096
_KEPT_WITH_LINK = ("v", "id", "type", "timestamp", "rule", "pipeline", "source")


def fitted(message: Outgoing, max_bytes: int, split: bool) -> list[Outgoing]:
    if len(message.payload) + OVERHEAD_BYTES <= max_bytes:
        return [message]
    return _in_parts(message, max_bytes) if split else [linked(message)]


def linked(message: Outgoing) -> Outgoing:
    event = orjson.loads(message.payload)
    task = event["data"]
    short = {name: event[name] for name in _KEPT_WITH_LINK if name in event}
    return message._replace(
        payload=orjson.dumps(short | {"data": task | {"result": None}, "link": f"/tasks/{task['id']}"})
    )


def _in_parts(message: Outgoing, max_bytes: int) -> list[Outgoing]:
    event = orjson.loads(message.payload)
    common = {name: event[name] for name in ("v", "id", "type")}
    common |= {"task_id": event["data"]["id"], "external_id": event["data"]["external_id"]}
    # As a JSON string, JSON can double in length.
    chunks = list(_chunks(message.payload, (max_bytes - OVERHEAD_BYTES) // 2))
    return [
        message._replace(
            payload=orjson.dumps(common | {"seq": seq, "totalSeq": len(chunks), "chunk": chunk}),
            headers=(message.headers or {}) | {"ce_id": f"{event['id']}/{seq}"},
        )
        for seq, chunk in enumerate(chunks, 1)
    ]


def _chunks(text: bytes, size: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        chunk = text[start : start + size].decode(errors="ignore")  # Leaves a cut character to the next.
        start += len(chunk.encode())
        yield chunk
