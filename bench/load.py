"""Sends requests over keep-alive connections, with as little CPU as Python allows."""

import asyncio
from collections.abc import Iterator

import httptools
import uvloop


class _Connection(asyncio.Protocol):
    def __init__(self, requests: Iterator[bytes], finished: asyncio.Future[None]) -> None:
        self._requests = requests
        self._finished = finished
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._send_next()

    def connection_lost(self, _error: Exception | None) -> None:
        if not self._finished.done():
            self._finished.set_exception(ConnectionError("The API closed a connection."))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 300:
            self._finished.set_exception(RuntimeError(f"The API answered {status}."))
        else:
            self._send_next()

    def _send_next(self) -> None:
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self._finished.set_result(None)
            self._transport.close()


def encode(method: str, path: str, key: str, body: bytes = b"") -> bytes:
    head = f"{method} {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {key}\r\n"
    return f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


def send_all(port: int, requests: Iterator[bytes], connections: int, seconds: float = 600) -> None:
    """Raises unless each request is answered with a 2xx in time."""

    async def run() -> None:
        loop = asyncio.get_running_loop()
        finished = [loop.create_future() for _ in range(connections)]
        for each in finished:
            await loop.create_connection(lambda each=each: _Connection(requests, each), "127.0.0.1", port)
        await asyncio.wait_for(asyncio.gather(*finished), seconds)

    uvloop.run(run())
