"""Outgoing HTTP: httpx's interface on aiohttp's connections, since httpx's own pool collapses under load."""

import asyncio
import email.utils
import math
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

CONNECT_TIMEOUT_SECONDS = 10
# Shorter than servers keep theirs (5 s is common): a call sent as the server closes is a call in doubt.
KEEP_ALIVE_SECONDS = 4
MAX_RETRY_AFTER_SECONDS = 24 * 3600
JSON_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",  # What is not compressed cannot unpack to more than its limit.
    "user-agent": f"llmspool/{version('llmspool')}",
}
_EXTENSIONS = {"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}}
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes
    whole: bool  # False if reading stopped at the limit.


class NoReply(Exception):
    def __init__(self, message: str, *, timed_out: bool = False, maybe_sent: bool = True) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.maybe_sent = maybe_sent


class HttpClient:
    """Follows no redirect and keeps no cookie."""

    def __init__(self, socket_factory: Callable[[Any], Any] | None = None) -> None:
        connector = aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            ssl=httpx.create_ssl_context(),
            socket_factory=socket_factory,
        )
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        self._transport = AiohttpTransport(client=session)

    async def post(
        self, url: httpx.URL, headers: Mapping[str, str], body: bytes, *, seconds: float, max_bytes: int
    ) -> Reply:
        """`seconds` bounds the whole exchange: a server that trickles bytes would never trip a read timeout."""
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=_EXTENSIONS)
        try:
            async with asyncio.timeout(seconds):
                response = await self._transport.handle_async_request(request)
                stream = response.stream
                assert isinstance(stream, httpx.AsyncByteStream)
                chunks, size = [], 0
                try:
                    async for chunk in stream:
                        chunks.append(chunk)
                        if (size := size + len(chunk)) > max_bytes:
                            break
                finally:
                    await stream.aclose()
        except (httpx.TransportError, aiohttp.ClientError) as error:
            cause = error.__cause__ if isinstance(error, httpx.TransportError) else error
            if isinstance(cause, _NEVER_SENT):
                reason = getattr(cause, "os_error", None) or type(cause).__name__
                raise NoReply(f"Could not connect: {reason}", maybe_sent=False) from cause
            raise NoReply(f"The connection failed before the answer was whole ({type(cause).__name__}).") from None
        except TimeoutError:
            raise NoReply(f"No whole answer within {seconds:g} s.", timed_out=True) from None
        return Reply(response.status_code, response.headers, b"".join(chunks), size <= max_bytes)

    async def aclose(self) -> None:
        await self._transport.aclose()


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
