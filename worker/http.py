"""Outgoing HTTP: httpx's interface on aiohttp's connections, since httpx's own pool collapses under load."""

import asyncio
import email.utils
import math
import ssl
import time
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import aiohttp
import httpx
from aiohttp.connector import Connection
from httpx_aiohttp import AiohttpTransport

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
_EXTENSIONS: dict[str, Any] = {"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}}
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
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


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        self.reason = None  # The transport would raise on one that is not UTF-8, and lose the answer.
        return self


class HttpClient:
    """Follows no redirect, keeps no cookie and unpacks nothing."""

    def __init__(self, tls: ssl.SSLContext, socket_factory: Callable[[Any], Any] | None = None) -> None:
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=tls, socket_factory=socket_factory
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_Response,
            read_bufsize=READ_AHEAD_BYTES,
            max_headers=MAX_HEADERS,
            max_field_size=MAX_HEADER_BYTES,
        )
        self._transport_through = cache(lambda proxy: AiohttpTransport(tls, proxy=proxy, client=self._session))
        self._memory = BodyMemory()

    async def post(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes,
        *,
        seconds: float,
        max_bytes: int,
        proxy: httpx.Proxy | None = None,
        address: str | None = None,
    ) -> Reply:
        """`seconds` bounds the whole exchange: a server that trickles bytes would never trip a read timeout.

        `address` is called in place of the URL's host, which is still named to the server and verified.
        """
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=_EXTENSIONS)
        if tracing.spans and (traceparent := tracing.spans.outgoing.get()):
            request.headers["traceparent"] = traceparent
        if address:
            request.url = url.copy_with(host=address)
            request.extensions = _EXTENSIONS | {"sni_hostname": url.raw_host.decode().removesuffix(".")}
        try:
            async with asyncio.timeout(seconds):
                response = await self._transport_through(proxy).handle_async_request(request)
                return await self._read(response, max_bytes)
        except (httpx.TransportError, aiohttp.ClientError) as error:
            cause = error.__cause__ if isinstance(error, httpx.TransportError) else error
            if isinstance(cause, aiohttp.ClientHttpProxyError):
                raise NoReply(f"The proxy answered HTTP {cause.status}.", maybe_sent=False) from None
            if isinstance(cause, _NEVER_SENT):
                reason = getattr(cause, "os_error", None) or type(cause).__name__
                where = " through the proxy" if proxy else ""
                raise NoReply(f"Could not connect{where}: {reason}", maybe_sent=False) from cause
            raise NoReply(f"The connection failed before the answer was whole ({type(cause).__name__}).") from None
        except TimeoutError:
            raise NoReply(f"No whole answer within {seconds:g} s.", timed_out=True) from None

    async def _read(self, response: httpx.Response, max_bytes: int) -> Reply:
        stream = response.stream
        assert isinstance(stream, httpx.AsyncByteStream)
        chunks, size = [], 0
        try:
            async for chunk in stream:
                chunks.append(chunk)
                if (size := size + len(chunk)) > max_bytes:
                    return Reply(response.status_code, response.headers, chunks[0], whole=False)
                if size > SMALL_BYTES:
                    await self._memory.take(len(chunk))
            return Reply(response.status_code, response.headers, b"".join(chunks), whole=True)
        finally:
            chunks.clear()  # An exception's traceback would keep them until the next garbage collection.
            await stream.aclose()

    async def aclose(self) -> None:
        await self._session.close()


def retry_after(headers: httpx.Headers) -> float:
    """The seconds that the server asks us to wait; 0 if it does not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except KeyError:
            continue
        except ValueError:
            try:
                seconds = email.utils.parsedate_to_datetime(headers[name]).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if not math.isnan(seconds):
            return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)
    return 0
