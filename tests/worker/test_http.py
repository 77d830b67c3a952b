"""Replies as servers really frame them, over the event loop that the roles use."""

import asyncio
import contextlib
import ssl
import struct
from socket import SO_LINGER, SOL_SOCKET

import httpx
import pytest
import trustme
import uvloop

from llmspool.runtime.body_memory import SMALL_BYTES, BodyMemory
from worker import http
from worker.http import Destination, HttpClient, NoReply
from worker.http_connection import Connection

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nHello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HANG_UP, CUT_OFF, RESET = object(), object(), object()  # The second leaves out TLS's own goodbye.
AUTHORITY = trustme.CA()


class Server:
    """Answers each request with the next reply: pieces to write, or to await, or the end of the connection."""

    def __init__(self, replies):
        self._replies = iter(replies)
        self.connections = 0
        self.closed = asyncio.Queue()

    async def serve(self, reader, writer):
        self.connections += 1
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while await reader.readuntil(b"\r\n\r\n{}"):
                for piece in next(self._replies):
                    if piece is RESET:
                        writer.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0))
                    if piece in (CUT_OFF, RESET):
                        writer.transport.abort()
                    if piece in (HANG_UP, CUT_OFF, RESET):
                        raise OSError
                    writer.write(await piece() if callable(piece) else piece)
                    await writer.drain()
        self.closed.put_nowait(True)


def run(replies, use, *, tls=False):
    async def main():
        server, trusted, serving = Server(replies), ssl.create_default_context(), None
        AUTHORITY.configure_trust(trusted)
        if tls:
            AUTHORITY.issue_cert("127.0.0.1").configure_cert(serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        listener = await asyncio.start_server(server.serve, "127.0.0.1", ssl=serving)
        destination = Destination(httpx.URL(f"http{'s' * tls}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"))

        async def post(seconds=30, max_bytes=10**8):
            return await client.post(destination, {}, b"{}", seconds=seconds, max_bytes=max_bytes)

        with contextlib.closing(listener):
            async with contextlib.aclosing(client := HttpClient(trusted)):
                return await use(post, server)

    return uvloop.run(main())


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize(
    ("pieces", "connections"),
    [
        ([HELLO], 1),
        ([bytes([each]) for each in HELLO], 1),
        ([CHUNKED, b"2;x=y\r\nHe\r\n3 \r\nllo\r\n", b"0\r\nTrailer: 1\r\n\r\n"], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\n", HELLO], 1),
        ([HELLO.replace(b"\r\n", b"\n")], 1),
        ([OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nHello"], 2),
        ([b"HTTP/1.0 200 OK\r\n\r\nHel", b"lo", HANG_UP], 2),
        ([HELLO + HELLO.replace(b"Hello", b"Other")], 2),
        ([HELLO + b"Nonsense"], 2),
    ],
)
def test_a_reply_is_read_whole_and_its_connection_reused_only_if_clean(pieces, connections, tls):
    async def twice(post, server):
        replies = [await post(), await post()]
        assert [(each.status, each.body, each.whole) for each in replies] == [(200, b"Hello", True)] * 2
        assert server.connections == connections

    run([pieces] * 2, twice, tls=tls)


@pytest.mark.parametrize(
    ("pieces", "reason"),
    [
        ([HANG_UP], "hung up"),
        ([OK, HANG_UP], "hung up"),
        ([HELLO[:-1], HANG_UP], "hung up"),
        ([CHUNKED + b"5\r\nHello\r\n", HANG_UP], "hung up"),
        ([b"SSH-2.0-OpenSSH\r\n"], "not HTTP"),
        ([OK + b"X: " + b"x" * 10**6], "headers are too large"),
        ([CHUNKED + b"0\r\n" + b"X: y\r\n" * 10**5], "headers are too large"),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" * 10**5], "headers are too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_reply_is_none_and_leaves_the_next_call_alone(pieces, reason):
    async def use(post, _server):
        with pytest.raises(NoReply, match=reason) as failure:
            await post()
        assert (failure.value.maybe_sent, failure.value.timed_out) == (True, False)
        assert (await post()).body == b"Hello"

    run([pieces, [HELLO]], use)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("ending", ["kept alive", "closed", "marked by closing"])
@pytest.mark.parametrize("size", [300_000, 3_000_000])
def test_a_large_reply_is_whole_though_reading_pauses(size, ending, tls):
    body = bytes(range(250)) * (size // 250)
    length = b"" if ending == "marked by closing" else b"Content-Length: %d\r\n" % size
    kept = ending == "kept alive"
    pieces = [OK + length + b"\r\n", body] if kept else [OK + length + b"Connection: close\r\n\r\n", body, HANG_UP]

    async def twice(post, _server):
        assert [(await post()).body == body for _ in range(2)] == [True, True]

    run([pieces] * 2, twice, tls=tls)


def test_the_end_of_a_reply_is_kept_when_tls_hangs_up_while_it_waits_for_memory(monkeypatch):
    waiting, freed = asyncio.Event(), asyncio.Event()

    async def take(_memory, _size):
        waiting.set()
        await freed.wait()

    async def the_rest():
        await waiting.wait()
        return b"End"

    async def use(post, server):
        reply = asyncio.create_task(post())
        await server.closed.get()
        await post()  # Over another connection, by when the first one's end has arrived.
        freed.set()
        assert (await reply).body.endswith(b".End")

    monkeypatch.setattr(BodyMemory, "take", take)
    start = OK + b"Content-Length: %d\r\n\r\n" % (SMALL_BYTES + 4) + b"." * (SMALL_BYTES + 1)
    run([[start, the_rest, CUT_OFF], [HELLO]], use, tls=True)


def test_a_reply_that_ends_with_a_reset_counts():
    async def use(post, _server):
        assert (await post()).status == 200

    run([[b"HTTP/1.0 200 OK\r\n\r\n", RESET]], use)


def test_a_connection_that_has_begun_to_close_is_not_used(monkeypatch):
    transports = []

    def connection(transport, *others):
        transports.append(transport)
        return Connection(transport, *others)

    async def use(post, server):
        await post()
        transports[0].close()
        assert ((await post()).body, server.connections) == (b"Hello", 2)

    monkeypatch.setattr(http, "Connection", connection)
    run([[HELLO], [HELLO]], use)


def test_a_reply_over_the_limit_is_cut_off():
    async def use(post, server):
        assert not (await post(max_bytes=4)).whole
        await server.closed.get()
        assert (await post(max_bytes=5)).whole

    run([[HELLO]] * 2, use)


def test_each_call_on_a_connection_has_its_own_deadline():
    async def use(post, server):
        loop = asyncio.get_running_loop()
        for earlier, seconds in ((3600, 0.05), (1, 1.2)):
            await post(seconds=earlier)
            started = loop.time()
            with pytest.raises(NoReply) as failure:
                await post(seconds=seconds)
            assert failure.value.timed_out
            assert loop.time() - started > seconds - 0.01
            await server.closed.get()

    run([[HELLO], [OK]] * 2, use)


def test_a_cancelled_call_hangs_up_and_an_idle_connection_expires(monkeypatch):
    monkeypatch.setattr(http, "KEEP_ALIVE_SECONDS", 0.05)

    async def use(post, server):
        await post()
        await server.closed.get()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(post(), 0.2)
        await server.closed.get()
        assert server.connections == 2

    run([[HELLO], [OK]], use)
