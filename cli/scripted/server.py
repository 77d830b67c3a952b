"""The scripted server. It is a bare protocol, so that it takes little CPU from what it measures.

A model call is known by the start of its last message or first input, and a webhook by its path. The Nth call of a
key follows the Nth step of its script, or the last. A model call's script is the `script` field of its body;
a webhook's is JSON in the `script` query parameter. A model whose name starts with "embed" does not chat.
A step may have:

    gate      wait until this gate is opened
    delay     wait this many seconds
    hang_up   close the connection without answering
    trickle   send a blank line every this many seconds, for ever
    stream    answer with this many bytes of padding, in chunks, as fast as the client reads them
    status, reason, headers, and one of content (the answer's text), json, raw (Latin-1) or size (bytes of padding)
"""

import asyncio
import itertools
import sys
import time
from collections import defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote

import httptools
import orjson
import uvloop

from cli.scripted.limits import Rule

KEY_LENGTH = 80
PIECE_BYTES = 64 * 1024
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
USAGE = {"prompt_tokens": 16, "completion_tokens": 40, "total_tokens": 56}
Step = dict[str, Any]


class Stage:
    def __init__(self, keep_bodies: bool) -> None:
        self.keep_bodies = keep_bodies
        self.calls: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self.gates: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.rules: dict[str, Rule] = {}
        self.count = 0

    def control(self, action: str, argument: str) -> Any:
        match action:
            case "open":
                self.gates[argument].set()
            case "calls":
                return {key: calls for key, calls in self.calls.items() if key.startswith(argument)}
            case "rule":
                model, rule = orjson.loads(argument)
                self.rules[model] = Rule(**rule)
            case "forget":
                self.calls.clear()
                self.rules.clear()
        return self.count


class Exchange(asyncio.Protocol):
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: asyncio.Task[None] | None = None
        self._call: dict[str, Any] = {}
        self._writable = asyncio.Event()
        self._writable.set()
        self.on_message_begin()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, _error: Exception | None) -> None:
        if self._waiting and self._waiting.cancel():
            self._call["abandoned"] = True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_begin(self) -> None:
        self._url, self._headers, self._chunks = b"", dict[bytes, bytes](), list[bytes]()

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name] = value

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        path, _, query = self._url.decode().partition("?")
        if path.startswith("/control/"):
            action, _, argument = path.removeprefix("/control/").partition("/")
            self._send(200, {}, orjson.dumps(self._stage.control(action, unquote(argument))))
            return
        body = b"".join(self._chunks)
        if path.endswith("/chat/completions"):
            request = orjson.loads(body)
            content = request["messages"][-1]["content"]
            key = (content if isinstance(content, str) else content[0].get("text", ""))[:KEY_LENGTH]
            script, keep, model = request.get("script"), self._stage.keep_bodies, request["model"]
        elif path.endswith("/embeddings"):
            request = orjson.loads(body)
            inputs = [request["input"]] if isinstance(request["input"], str) else request["input"]
            key, keep, model = str(inputs[0])[:KEY_LENGTH], self._stage.keep_bodies, request["model"]
            script = [step | {"inputs": inputs} for step in request.get("script") or [{}]]
        else:
            key, script, keep, model = path, orjson.loads(parse_qs(query).get("script", ["null"])[0]), True, ""

        self._stage.count += 1
        self._call = {"serial": self._stage.count, "at": time.time(), "model": model}
        if keep:
            headers = {name.decode().lower(): value.decode() for name, value in self._headers.items()}
            self._call |= {"url": self._url.decode(), "headers": headers, "body": body.decode()}
        calls = self._stage.calls[key]
        calls.append(self._call)
        step: Step = script[min(len(calls), len(script)) - 1] if script else {}
        if rule := self._stage.rules.get(model):
            step = rule.apply(step, USAGE["total_tokens"])
        if model.startswith("embed") and not path.endswith("/embeddings"):
            step = {"status": 404}
        if step.keys() & {"gate", "delay", "trickle", "stream"}:
            self._waiting = asyncio.create_task(self._answer_later(key, step))
        else:
            self._answer(key, step)

    async def _answer_later(self, key: str, step: Step) -> None:
        if "gate" in step:
            await self._stage.gates[step["gate"]].wait()
        await asyncio.sleep(step.get("delay", 0))
        if "trickle" in step:
            self._transport.write(CHUNKED)
            while True:
                self._transport.write(b"1\r\n\n\r\n")
                await asyncio.sleep(step["trickle"])
        if "stream" in step:
            await self._stream(step["stream"], step.get("content", ""))
        else:
            self._answer(key, step)

    async def _stream(self, size: int, text: str) -> None:
        before, after = orjson.dumps(completion(f"{text}\0")).split(rb"\u0000")
        padding = (b"." * min(PIECE_BYTES, size - sent) for sent in range(0, size, PIECE_BYTES))
        self._transport.write(CHUNKED)
        for piece in itertools.chain([before], padding, [after, b""]):
            self._transport.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            await asyncio.sleep(0)
            await self._writable.wait()

    def _answer(self, key: str, step: Step) -> None:
        if step.get("hang_up"):
            self._transport.abort()
            return
        self._call["answered_at"] = time.time()
        status = self._call["status"] = step.get("status", 200)
        if "raw" in step:
            body = step["raw"].encode("latin-1")
        elif "json" in step:
            body = orjson.dumps(step["json"])
        elif status != 200:
            body = orjson.dumps({"error": {"message": f"Scripted {status}."}})
        elif "inputs" in step:
            body = orjson.dumps(embeddings(step["inputs"]))
        else:
            text = step.get("content", f"Answer {self._call['serial']} to {key}") + "." * step.get("size", 0)
            body = orjson.dumps(completion(text) | {"model": self._call["model"]})
        self._send(status, step.get("headers", {}), body, step.get("reason", "X"))

    def _send(self, status: int, headers: dict[str, str], body: bytes, reason: str = "X") -> None:
        extra = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        extra += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        head = f"HTTP/1.1 {status} {reason}\r\n{extra}\r\n"
        self._transport.write(head.encode("latin-1") + body)


def completion(text: str | None, finish_reason: str = "stop") -> dict[str, Any]:
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 1_798_761_600,
        "model": "scripted",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}],
        "usage": USAGE,
    }


def embeddings(inputs: list[Any]) -> dict[str, Any]:
    """Each vector starts with its input's length."""
    data = [{"object": "embedding", "index": at, "embedding": [len(each), 0.5]} for at, each in enumerate(inputs)]
    return {"object": "list", "data": data, "model": "scripted", "usage": {"prompt_tokens": 16, "total_tokens": 16}}


async def serve(ports: list[int], keep_bodies: bool) -> None:
    stage = Stage(keep_bodies)
    for port in reversed(ports):  # The first answering shows that all do.
        await asyncio.get_running_loop().create_server(lambda: Exchange(stage), "127.0.0.1", port, backlog=8192)
    await asyncio.Event().wait()


if __name__ == "__main__":
    from llmspool.runtime.open_files import allow_open_files

    allow_open_files()
    uvloop.run(serve([int(port) for port in sys.argv[2:]], sys.argv[1] == "keep-bodies"))
