"""Statements and transactions."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

import msgspec
import psycopg

from llmspool.db.connections import Connection, Pool
from llmspool.db.signals import Signal, Signals
from llmspool.settings import Settings

FIRST_ID = "00000000-0000-0000-0000-000000000000"  # Where a walk over ids begins.

# The parameter `ids`, for a prepared SELECT. If the planner saw how few they are, it would plan anew for each call.
ANY_OF_IDS = "ANY ((SELECT %(ids)s::uuid[])::uuid[])"

Row = tuple[Any, ...]
Parameters = Mapping[str, Any] | None

# Every setting is local, so a pooler in transaction mode passes none on.
# The timeouts free the locks of a client that froze between statements, or while reading rows.
# Every statement has an index to use, though statistics lag behind a queue's tables.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = {timeout};
    SET LOCAL tcp_user_timeout = {timeout};
    SET LOCAL statement_timeout = {timeout};
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off
"""
_NO_BITMAP_SCANS = "SET LOCAL enable_bitmapscan = off"


def records(rows: Iterable[Mapping[str, Any] | msgspec.Struct]) -> str:
    """A batch of rows as one parameter for json_to_recordset, which costs far less than an array a column."""
    return msgspec.json.encode(list(rows)).decode()


def array(ids: Iterable[str]) -> str:
    """Ids as one parameter, to be cast to uuid[]."""
    return f"{{{','.join(ids)}}}"


def storable(text: str) -> str:
    """PostgreSQL's text holds neither NUL nor lone surrogates."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.signals: list[tuple[Signal, Iterable[str]]] = []
        self.once_committed: list[Callable[[], None]] = []

    async def fetch(self, statement: str, parameters: Parameters = None, *, prepare: bool = False) -> list[Row]:
        """`prepare` is for the statements that every task passes through, whose plan suits any parameters."""
        cursor = await self._connection.execute(statement, parameters, binary=True, prepare=prepare)
        return await cursor.fetchall()

    async def execute(self, statement: str, parameters: Parameters = None, *, prepare: bool = False) -> int:
        """Returns the number of rows changed."""
        return (await self._connection.execute(statement, parameters, prepare=prepare)).rowcount

    async def avoid_bitmap_scans(self) -> None:
        """For reading one end of an index, or one whose entries come and go by the thousand each second.

        With stale statistics, a bitmap scan would fetch every row and sort them. Nor does it mark dead entries,
        so it would visit their rows again each time.
        """
        await self.execute(_NO_BITMAP_SCANS)

    def signal(self, signal: Signal, ids: Iterable[str] = ()) -> None:
        """Sent once the transaction has committed."""
        self.signals.append((signal, ids))

    def after_commit(self, count: Callable[[], None]) -> None:
        """For metrics. It is left out if the reply to the commit is lost, so it never runs twice."""
        self.once_committed.append(count)


class Database:
    def __init__(self, settings: Settings) -> None:
        self._pool = Pool(settings)
        self._begin = _BEGIN.format(timeout=int(settings.database_timeout_seconds * 1000))
        self.signals = Signals(self._pool)

    @contextlib.asynccontextmanager
    async def single_statement(self) -> AsyncIterator[Transaction]:
        """For one statement that commits by itself, which saves two round trips."""
        async with self._pool.connection() as connection:
            tx = Transaction(connection)
            yield tx
        for signal, ids in tx.signals:
            self.signals.send(signal, ids)
        for count in tx.once_committed:
            count()

    @contextlib.asynccontextmanager
    async def transaction(self, setting: str = "") -> AsyncIterator[Transaction]:
        async with self.single_statement() as tx:
            await tx.execute(f"{self._begin};{setting}")
            try:
                yield tx
            except Exception:
                with contextlib.suppress(psycopg.Error):
                    await tx.execute("ROLLBACK")
                raise
            await tx.execute("COMMIT")

    def transaction_by_index(self) -> contextlib.AbstractAsyncContextManager[Transaction]:
        """With `avoid_bitmap_scans` from its start."""
        return self.transaction(_NO_BITMAP_SCANS)

    async def fetch(self, statement: str, parameters: Parameters = None) -> list[Row]:
        async with self.single_statement() as tx:
            return await tx.fetch(statement, parameters)

    async def fetch_by_index(self, statement: str, parameters: Parameters = None) -> list[Row]:
        async with self.transaction_by_index() as tx:
            return await tx.fetch(statement, parameters)

    async def prove_writable(self) -> None:
        """Commits a write, which fails or stalls whenever anyone else's would."""
        await self.fetch(
            """
            INSERT INTO llmspool.heartbeat (only_row, beat_at) VALUES (true, now())
            ON CONFLICT (only_row) DO UPDATE SET beat_at = now() RETURNING beat_at
            """
        )

    async def aclose(self) -> None:
        await self.signals.flush()
        await self._pool.aclose()
