"""Outgoing HTTP. aiohttp opens the connections, and httptools reads the replies.

aiohttp's sessions and streams are left out: they cost more than all the rest of a task.
"""

import asyncio
import base64
import email.utils
import math
import ssl
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping
from importlib.metadata import version
from operator import attrgetter
from typing import Any

import aiohttp
import httpx
import yarl
from aiohttp.http import HttpProcessingError

from llmspool.runtime.body_memory import SMALL_BYTES, BodyMemory
from llmspool.settings import SettingError, Settings
from llmspool.telemetry import tracing
from worker.http_connection import TIMED_OUT, Connection, RawHeaders, Reply

CONNECT_TIMEOUT_SECONDS = 10
# Shorter than servers keep theirs (5 s is common): a call sent as the server closes is a call in doubt.
KEEP_ALIVE_SECONDS = 4
MAX_RETRY_AFTER_SECONDS = 24 * 3600
JSON_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",  # What is not compressed cannot unpack to more than its limit.
    "user-agent": f"llmspool/{version('llmspool')}",
}
_CONNECTING = aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_SECONDS, sock_connect=CONNECT_TIMEOUT_SECONDS)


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
        self.server = f"{url.scheme} {called.netloc!r} {url.raw_host!r} {proxy and proxy.url}"  # Shares connections.
        self._start = f"POST {target.decode()} HTTP/1.1\r\n{_lines(headers)}"
        self._headers: Mapping[str, str] | None = None
        self.route = aiohttp.ClientRequest(
            "POST",
            yarl.URL(str(called), encoded=True),
            loop=asyncio.get_running_loop(),
            proxy=yarl.URL(str(proxy.url)) if proxy else None,
            proxy_headers=proxy_headers or None,
            server_hostname=url.raw_host.decode().removesuffix(".") if address else None,
        )

    def head(self, headers: Mapping[str, str], length: int) -> bytes:
        if headers != self._headers:  # A model's seldom change.
            self._head, self._headers = f"{self._start}{_lines(headers)}".encode(), dict(headers)
        return b"%bcontent-length: %d\r\n\r\n" % (self._head, length)


def _lines(headers: Mapping[str, str]) -> str:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    if lines.count("\n") + lines.count("\r") != 2 * len(headers):
        raise ValueError("a header holds a line break")
    return lines


class HttpClient:
    """Follows no redirect, keeps no cookie and unpacks nothing."""

    def __init__(self, tls: ssl.SSLContext, socket_factory: Callable[[Any], Any] | None = None) -> None:
        self._connector = aiohttp.TCPConnector(limit=0, ssl=tls, socket_factory=socket_factory)
        self._memory = BodyMemory()
        self._loop = asyncio.get_running_loop()
        # By server. The last one used goes first, so that those left from a peak expire.
        self._idle: defaultdict[str, list[Connection]] = defaultdict(list)
        self._sweep: asyncio.TimerHandle | None = None

    async def post(
        self, destination: Destination, headers: Mapping[str, str], body: bytes, *, seconds: float, max_bytes: int
    ) -> Reply:
        """`seconds` bounds the whole exchange: a server that trickles bytes would never trip a read timeout."""
        if tracing.spans and (traceparent := tracing.spans.outgoing.get()):
            headers = {**headers, "traceparent": traceparent}
        head, now = destination.head(headers, len(body)), self._loop.time()
        connection = self._take_idle(destination, now) or await self._open(destination, seconds)
        try:
            await connection.send(head, body, max_bytes, now + seconds)
            if connection.body_bytes > SMALL_BYTES:
                await self._read_large(connection, now + seconds)
            outcome = connection.outcome
        finally:
            self._give_back(connection, destination)
        if isinstance(outcome, Reply):
            return outcome
        if outcome == TIMED_OUT:
            raise _timed_out(seconds, maybe_sent=True)
        raise NoReply(f"The connection failed before the answer was whole: {outcome}.")

    async def _read_large(self, connection: Connection, deadline: float) -> None:
        counted = SMALL_BYTES
        try:
            async with asyncio.timeout_at(deadline):
                while True:
                    while (more := connection.body_bytes - counted) > 0:
                        await self._memory.take(more)
                        counted += more
                    if connection.outcome is not None:
                        return
                    await connection.read_on()
        except TimeoutError:
            connection.end(TIMED_OUT)

    async def _open(self, destination: Destination, seconds: float) -> Connection:
        try:
            async with (deadline := asyncio.timeout(seconds)):
                opened = await self._connector.connect(destination.route, [], _CONNECTING)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            if deadline.expired():
                raise _timed_out(seconds, maybe_sent=False) from None
            raise _not_connected(error, destination) from error
        first_protocol, transport = opened.protocol, opened.transport
        if first_protocol is None or transport is None or transport.is_closing():
            opened.close()
            raise NoReply("Could not connect: the server hung up at once.", maybe_sent=False)

        def tell_aiohttp() -> None:
            first_protocol.connection_lost(None)
            opened.close()

        return Connection(transport, tell_aiohttp, SMALL_BYTES)

    def _take_idle(self, destination: Destination, now: float) -> Connection | None:
        idle = self._idle.get(destination.server)
        while idle:
            connection = idle.pop()
            if connection.is_ready(now - KEEP_ALIVE_SECONDS):
                return connection
            connection.abort()
        return None

    def _give_back(self, connection: Connection, destination: Destination) -> None:
        if not connection.reusable:
            connection.abort()
            return
        connection.rest(self._loop.time())
        self._idle[destination.server].append(connection)
        if self._sweep is None:
            self._sweep = self._loop.call_later(KEEP_ALIVE_SECONDS, self._close_expired)

    def _close_expired(self) -> None:
        cutoff = self._loop.time() - KEEP_ALIVE_SECONDS
        for server, idle in list(self._idle.items()):
            expired = bisect(idle, cutoff, key=attrgetter("idle_since"))
            for connection in idle[:expired]:
                connection.abort()
            del idle[:expired]
            if not idle:
                del self._idle[server]
        self._sweep = self._loop.call_later(1, self._close_expired) if self._idle else None

    async def aclose(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        await self._connector.close()


def _timed_out(seconds: float, *, maybe_sent: bool) -> NoReply:
    return NoReply(f"No whole answer within {seconds:g} s.", timed_out=True, maybe_sent=maybe_sent)


def _not_connected(error: Exception, destination: Destination) -> NoReply:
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
