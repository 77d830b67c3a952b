"""Outgoing HTTP, on aiohttp's connections and response parser.

Its sessions are left out: their cookies, redirects and request objects cost more than all the rest of a task.
"""

import asyncio
import base64
import email.utils
import math
import ssl
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import aiohttp
import httpx
import yarl
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

from llmspool.runtime.body_memory import SMALL_BYTES, BodyMemory
from llmspool.settings import SettingError, Settings
from llmspool.telemetry import tracing

CONNECT_TIMEOUT_SECONDS = 10
# Shorter than servers keep theirs (5 s is common): a call sent as the server closes is a call in doubt.
KEEP_ALIVE_SECONDS = 4
MAX_RETRY_AFTER_SECONDS = 24 * 3600
READ_AHEAD_BYTES = 32 * 1024  # aiohttp stops reading a connection with twice this waiting.
MAX_HEADERS, MAX_HEADER_BYTES = 100, 8190
JSON_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",  # What is not compressed cannot unpack to more than its limit.
    "user-agent": f"llmspool/{version('llmspool')}",
}
_CONNECTING = aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_SECONDS, sock_connect=CONNECT_TIMEOUT_SECONDS)

RawHeaders = dict[bytes, bytes]  # Names are in lower case.


class Reply(NamedTuple):
    status: int
    headers: RawHeaders
    body: bytes
    whole: bool  # False if it passed the limit; `body` is then only its start.


class NoReply(Exception):
    def __init__(self, message: str, *, timed_out: bool = False, maybe_sent: bool = True) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.maybe_sent = maybe_sent


def trust(settings: Settings) -> ssl.SSLContext:
    """Mozilla's authorities, or in their place those of SSL_CERT_FILE or SSL_CERT_DIR; and those of the CA file."""
    source = "SSL_CERT_FILE"
    try:
        context = httpx.create_ssl_context()
        if settings.ca_file:
            source = "LLMSPOOL_CA_FILE"
            context.load_verify_locations(settings.ca_file)
    except OSError as error:
        raise SettingError(f"{source}: cannot be read as PEM certificates: {error}") from None
    return context


class Destination:
    """`address` is called in place of the URL's host, which is still named to the server and verified."""

    def __init__(self, url: httpx.URL, proxy: httpx.Proxy | None = None, address: str | None = None) -> None:
        called = url.copy_with(host=address) if address else url
        target, headers, proxy_headers = url.raw_path, {"host": url.netloc.decode()}, dict[str, str]()
        if proxy and proxy.raw_auth:
            login = base64.b64encode(b":".join(proxy.raw_auth)).decode()
            (proxy_headers if url.scheme == "https" else headers)["proxy-authorization"] = f"Basic {login}"
        if proxy and url.scheme == "http":
            target = b"http://" + called.netloc + target
        self.proxied = proxy is not None
        self.head = f"POST {target.decode()} HTTP/1.1\r\n{_lines(headers)}"
        self.route = aiohttp.ClientRequest(
            "POST",
            yarl.URL(str(called), encoded=True),
            loop=asyncio.get_running_loop(),
            proxy=yarl.URL(str(proxy.url)) if proxy else None,
            proxy_headers=proxy_headers or None,
            server_hostname=url.raw_host.decode().removesuffix(".") if address else None,
        )


def _lines(headers: Mapping[str, str]) -> str:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    if lines.count("\n") + lines.count("\r") != 2 * len(headers):
        raise ValueError("a header holds a line break")
    return lines


class HttpClient:
    """Follows no redirect, keeps no cookie and unpacks nothing."""

    def __init__(self, tls: ssl.SSLContext, socket_factory: Callable[[Any], Any] | None = None) -> None:
        self._connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=tls, socket_factory=socket_factory
        )
        self._memory = BodyMemory()

    async def post(
        self, destination: Destination, headers: Mapping[str, str], body: bytes, *, seconds: float, max_bytes: int
    ) -> Reply:
        """`seconds` bounds the whole exchange: a server that trickles bytes would never trip a read timeout."""
        if tracing.spans and (traceparent := tracing.spans.outgoing.get()):
            headers = {**headers, "traceparent": traceparent}
        head = f"{destination.head}{_lines(headers)}content-length: {len(body)}\r\n\r\n".encode()
        connection, deadline = None, asyncio.timeout(seconds)
        try:
            async with deadline:
                connection = await self._connector.connect(destination.route, [], _CONNECTING)
                protocol, transport = connection.protocol, connection.transport
                if protocol is None or transport is None or transport.is_closing():
                    raise NoReply("Could not connect: the server hung up at once.", maybe_sent=False)
                protocol.set_response_params(
                    read_until_eof=True,
                    auto_decompress=False,
                    read_bufsize=READ_AHEAD_BYTES,
                    max_field_size=MAX_HEADER_BYTES,
                    max_headers=MAX_HEADERS,
                )
                transport.writelines((head, body))
                reply = await self._read(protocol, max_bytes)
            if reply.whole and not transport.get_write_buffer_size():
                connection.release()
            return reply
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            if deadline.expired():
                message = f"No whole answer within {seconds:g} s."
                raise NoReply(message, timed_out=True, maybe_sent=connection is not None) from None
            raise _no_reply(error, destination, connected=connection is not None) from error
        finally:
            if connection and connection.protocol:
                connection.protocol.abort()  # Closing would wait until the server has read the whole request.
                connection.close()

    async def _read(self, protocol: ResponseHandler, max_bytes: int) -> Reply:
        message, stream = await protocol.read()
        while 100 <= message.code < 200 and message.code != 101:
            message, stream = await protocol.read()
        headers = {name.lower(): value for name, value in message.raw_headers}
        chunks, size = [], 0
        try:
            while not stream.at_eof():
                chunks.append(chunk := stream.read_nowait() or await stream.readany())
                if (size := size + len(chunk)) > max_bytes:
                    return Reply(message.code, headers, chunks[0], whole=False)
                if size > SMALL_BYTES:
                    await self._memory.take(len(chunk))
            return Reply(message.code, headers, b"".join(chunks), True)
        finally:
            chunks.clear()  # An exception's traceback would keep them until the next garbage collection.

    async def aclose(self) -> None:
        await self._connector.close()


def _no_reply(error: Exception, destination: Destination, *, connected: bool) -> NoReply:
    if connected:
        return NoReply(f"The connection failed before the answer was whole ({type(error).__name__}).")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return NoReply(f"The proxy answered HTTP {error.status}.", maybe_sent=False)
    reason = getattr(error, "os_error", None) or type(error).__name__
    where = " through the proxy" if destination.proxied else ""
    return NoReply(f"Could not connect{where}: {reason}", maybe_sent=False)


def retry_after(headers: RawHeaders) -> float:
    """The seconds that the server asks us to wait; 0 if it does not say."""
    for name, unit in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except KeyError:
            continue
        except ValueError:
            try:
                seconds = email.utils.parsedate_to_datetime(headers[name].decode()).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if not math.isnan(seconds):
            return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)
    return 0
