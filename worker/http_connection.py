"""One HTTP/1.1 connection, which carries one exchange at a time."""

import asyncio
import math
from collections.abc import Callable

import httptools
from msgspec import Struct

MAX_HEADERS, MAX_HEADER_BYTES = 100, 8190
# Of heads, trailers and chunk extensions, between two bytes of a body.
MAX_FRAMING_BYTES = 128 * 1024
TIMED_OUT, _IDLE, _HEADERS_TOO_LARGE = "time is up", "nothing was asked", "its headers are too large"

RawHeaders = dict[bytes, bytes]  # Names are in lower case.


class Reply(Struct, gc=False):
    status: int
    headers: RawHeaders
    body: bytes
    whole: bool  # False if it passed the limit; `body` is then only its start.


class Connection(asyncio.Protocol):
    """An exchange is over once it has an `outcome`: a reply, or the reason why there is none."""

    def __init__(self, transport: asyncio.Transport, on_lost: Callable[[], None], pause_above: int) -> None:
        self.outcome: Reply | str | None = _IDLE
        self.reusable = True
        self.idle_since = 0.0
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._on_lost = on_lost
        self._pause_above = pause_above
        self._fields: RawHeaders = {}
        self._body = bytearray()
        self._status = self._framing = 0
        self._parser = httptools.HttpResponseParser(self)
        # Servers do bend these rules, and their answers are paid for.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        if limit_undecrypted := getattr(transport, "set_read_buffer_limits", None):
            limit_undecrypted(1, 0)  # uvloop drops what it has read ahead of a pause, if the server then hangs up.
        transport.set_protocol(self)

    def send(self, head: bytes, body: bytes, max_bytes: int, deadline: float) -> asyncio.Future[None]:
        """The future is done when the exchange is over, or has paused because the body is large."""
        self.outcome, self.reusable, self._max_bytes, self._deadline = None, False, max_bytes, deadline
        self._progress = self._loop.create_future()
        if deadline < self._alarm_at:  # Otherwise an earlier exchange's alarm serves, which saves setting one.
            self._set_alarm()
        self._transport.writelines((head, body))
        return self._progress

    def read_on(self) -> asyncio.Future[None]:
        self._progress = self._loop.create_future()
        self._transport.resume_reading()
        return self._progress

    @property
    def body_bytes(self) -> int:
        return len(self.outcome.body if isinstance(self.outcome, Reply) else self._body)

    def end(self, outcome: Reply | str) -> None:
        if self.outcome is None:
            self.outcome, self._status, self._framing = outcome, 0, 0
            self._body.clear()
            self._wake()

    def is_ready(self, rested_after: float) -> bool:
        """A transport knows that the server has hung up one turn of the loop before it tells us."""
        return self.reusable and self.idle_since > rested_after and not self._transport.is_closing()

    def rest(self, now: float) -> None:
        """Lets go of the reply. It reads on, to notice when the server hangs up."""
        if self.body_bytes > self._pause_above:
            self._transport.resume_reading()
        self.outcome, self.idle_since = _IDLE, now

    def abort(self) -> None:
        """Closing would wait until the server has read the whole request."""
        self.reusable = False
        self.end("it was closed")
        self._transport.abort()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = self._loop.call_at(self._deadline, self._on_alarm), self._deadline

    def _on_alarm(self) -> None:
        if self._deadline > self._alarm_at:
            self._set_alarm()
        else:
            self._alarm_at = math.inf
            self.end(TIMED_OUT)

    def _wake(self) -> None:
        if not self._progress.done():
            self._progress.set_result(None)

    def data_received(self, data: bytes) -> None:
        if self.outcome is not None:
            self.abort()
            return
        self._framing += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.reusable = False
            self.end("it is not HTTP")
        if self._framing > MAX_FRAMING_BYTES:
            self.end(_HEADERS_TOO_LARGE)
        elif len(self._body) > self._pause_above:
            self._transport.pause_reading()
            self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if self._status and self._ends_with_connection():  # A server that leaves our request unread ends with a reset.
            self.end(Reply(self._status, self._headers, bytes(self._body), True))
        self.end(type(error).__name__ if error else "the server hung up")
        if self._alarm:
            self._alarm.cancel()
        del self._parser  # It refers back to this.
        self._on_lost()

    def _ends_with_connection(self) -> bool:
        chunked = b"chunked" in self._headers.get(b"transfer-encoding", b"").lower()
        return not chunked and b"content-length" not in self._headers

    # The parser calls the rest.

    def on_message_begin(self) -> None:
        self._fields, self.reusable = {}, False  # It may be a second answer to one request.

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self._fields) == MAX_HEADERS or len(name) + len(value) > MAX_HEADER_BYTES:
            self.end(_HEADERS_TOO_LARGE)
        else:
            self._fields[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        if self.outcome is None and ((status := self._parser.get_status_code()) >= 200 or status == 101):
            self._status, self._headers = status, self._fields

    def on_body(self, piece: bytes) -> None:
        if self._status:
            self._body += piece
            self._framing = 0
            if len(self._body) > self._max_bytes:
                self.end(Reply(self._status, self._headers, bytes(self._body[:MAX_FRAMING_BYTES]), False))

    def on_message_complete(self) -> None:
        if self._status:
            self.end(Reply(self._status, self._headers, bytes(self._body), True))
            self.reusable = self._parser.should_keep_alive() and not self._transport.get_write_buffer_size()
