"""Connections that fail promptly.

psycopg's own pool reconnects in the background with growing pauses. Callers would wait out its timeout
during an outage, and for up to minutes after it. This one connects on demand.
"""

import asyncio
import contextlib
import math
import os
import select
import socket
import struct
import time
from collections.abc import AsyncIterator
from typing import Any, cast

import orjson
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus
from psycopg.types.json import set_json_loads

from llmspool.settings import SettingError, Settings
from llmspool.settings.fields import variable_name

APPLICATION_NAME = "llmspool"

# A plan made while a table was empty must not outlive its growth.
PLAN_SECONDS = 5


class Connection(psycopg.AsyncConnection[tuple[Any, ...]]):
    plans_expire_at = -math.inf

    async def is_pooled(self) -> bool:
        """A pooler makes up the process id that it gives a client."""
        cursor = await self.execute("SELECT pg_backend_pid()", prepare=False)
        return await cursor.fetchone() != (self.info.backend_pid,)


class Blobs(list[bytes]):
    """A bytea[] parameter. psycopg would look at each element's type."""


class _BlobsDumper(Dumper):
    format = Format.BINARY
    oid = psycopg.postgres.types["bytea"].array_oid
    _head = struct.Struct("!iiIii").pack  # Dimensions, has nulls, element type, length, lower bound.
    _element_type = psycopg.postgres.types["bytea"].oid

    def dump(self, obj: Blobs) -> bytes:
        parts = [self._head(1, 0, self._element_type, len(obj), 1)]
        for blob in obj:
            parts += len(blob).to_bytes(4), blob
        return b"".join(parts)


def connection_options(settings: Settings, field: str = "database_url") -> dict[str, Any]:
    settings.require(field)
    try:
        given = conninfo_to_dict(getattr(settings, field).get_secret_value())
    except psycopg.ProgrammingError:  # Its text quotes the password.
        raise SettingError(f"{variable_name(field)}: is not a valid PostgreSQL URL") from None
    defaults = {"connect_timeout": 3, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    return defaults | given | {"application_name": APPLICATION_NAME, "client_encoding": "UTF8"}


class _UuidAsText(Loader):
    """Ids are only compared and printed, so building UUID objects would be wasted."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        digits = data.hex()
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class _UtcMoment(Loader):
    """psycopg's own loader. Given no connection, it uses UTC and not the server's time zone."""

    format = Format.BINARY

    def __new__(cls, oid: int, _context: object = None) -> Any:
        return cast(type[Loader], psycopg.adapters.get_loader(oid, cls.format))(oid)


class _Json(Loader):
    """psycopg's own copies the bytes first."""

    format = Format.BINARY
    load = staticmethod(orjson.loads)  # type: ignore[assignment]


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._options = connection_options(settings)
        self._listen_options = (
            connection_options(settings, "database_listen_url") if settings.database_listen_url else self._options
        )
        self._timeout = settings.database_timeout_seconds
        self._room = asyncio.Semaphore(settings.database_connections)
        self._idle: list[Connection] = []

    async def connect_to_listen(self) -> Connection:
        return await Connection.connect(autocommit=True, prepare_threshold=None, **self._listen_options)

    async def _connect(self) -> Connection:
        connection = await Connection.connect(autocommit=True, prepare_threshold=None, **self._options)
        connection.adapters.register_dumper(Blobs, _BlobsDumper)
        connection.adapters.register_loader("uuid", _UuidAsText)
        connection.adapters.register_loader("timestamptz", _UtcMoment)  # type: ignore[type-abstract]
        connection.adapters.register_loader("json", _Json)
        set_json_loads(orjson.loads, connection)
        # Behind a pooler, another program's LISTEN can outlive it on the server. psycopg would keep all that comes.
        connection.add_notify_handler(lambda _notice: None)
        return connection

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Raises OperationalError unless the whole block is over within the database timeout."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._timeout
        try:
            async with asyncio.timeout_at(deadline):
                await self._room.acquire()
        except TimeoutError:
            raise psycopg.OperationalError("no database connection came free in time") from None
        try:
            connection = await self._take()
            # Cancelling a query needs a server that answers; cutting the socket does not.
            watchdog = loop.call_at(deadline, _cut, connection)
            try:
                await _renew_plans(connection)
                yield connection
            finally:
                watchdog.cancel()
                if connection.pgconn.transaction_status == TransactionStatus.IDLE:
                    self._idle.append(connection)
                else:
                    await connection.close()
        finally:
            self._room.release()

    async def _take(self) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            poll = select.poll()
            poll.register(connection.fileno(), select.POLLIN)
            if not poll.poll(0):  # A server speaks unasked only to say goodbye.
                return connection
            await connection.close()
        return await self._connect()

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().close()


async def _renew_plans(connection: Connection) -> None:
    """Through a pooler nothing is prepared, since it may not carry statements from one server to the next."""
    if time.monotonic() < connection.plans_expire_at:
        return
    if connection.prepare_threshold is not None:
        await connection.execute("DISCARD PLANS", prepare=False)
    elif await connection.is_pooled():
        connection.plans_expire_at = math.inf
        return
    connection.prepare_threshold = 0
    connection.plans_expire_at = time.monotonic() + PLAN_SECONDS


def _cut(connection: Connection) -> None:
    with (
        contextlib.suppress(OSError, psycopg.Error),
        socket.socket(fileno=os.dup(connection.fileno())) as cut,
    ):
        cut.shutdown(socket.SHUT_RDWR)
