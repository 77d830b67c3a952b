"""Group commit: whatever arrives while one write runs shares the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from llmspool.runtime.loops import DATABASE_AWAY

Item = TypeVar("Item")
Result = TypeVar("Result")

BUSY_ITEMS, BUSY_SECONDS = 8, 0.1
LINGER_STEPS = 8
MAX_BATCH_ITEMS = 1000
MAX_BATCH_BYTES = 8 * 1024 * 1024


class _Entry(Struct, Generic[Item, Result]):
    item: Item
    size: int
    future: asyncio.Future[Result]


class Batcher(Generic[Item, Result]):
    """`write` gives one result for each item, in order; a result that is an exception is raised instead.

    Soon after a busy batch, it lets the next grow as large, while items keep coming and for up to `linger` seconds.
    """

    def __init__(
        self, write: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]], linger: float = 0
    ) -> None:
        self._linger = linger
        self._busy_until, self._busy_items = 0.0, 0
        self._write = write
        self._waiting: deque[_Entry[Item, Result]] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()

    def add(self, item: Item, size: int = 0) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = self._loop.create_future()
        self._waiting.append(_Entry(item, size, future))
        if self._writer is None:
            self._writer = self._loop.create_task(self._write_waiting())
        return future

    async def _write_waiting(self) -> None:
        try:
            while self._waiting:
                if self._loop.time() < self._busy_until:
                    await self._gather()
                batch = [self._waiting.popleft()]
                size = batch[0].size
                while self._waiting and len(batch) < MAX_BATCH_ITEMS and size < MAX_BATCH_BYTES:
                    batch.append(self._waiting.popleft())
                    size += batch[-1].size
                await self._write_batch(batch)
                if self._linger and len(batch) >= BUSY_ITEMS:
                    self._busy_until, self._busy_items = self._loop.time() + BUSY_SECONDS, len(batch)
        finally:
            self._writer = None

    async def _gather(self) -> None:
        seen, until = 0, self._loop.time() + self._linger
        while seen < len(self._waiting) < self._busy_items and self._loop.time() < until:
            seen = len(self._waiting)
            await asyncio.sleep(self._linger / LINGER_STEPS)

    async def _write_batch(self, batch: list[_Entry[Item, Result]]) -> None:
        results: Sequence[Result | Exception]
        try:
            results = await self._write([entry.item for entry in batch])
        except DATABASE_AWAY as error:
            # Those behind would each wait out another timeout only to learn the same.
            batch += self._waiting
            self._waiting.clear()
            results = [error] * len(batch)
        except Exception as error:
            if len(batch) > 1:  # Halve the batch until the item at fault fails alone.
                await self._write_batch(batch[: len(batch) // 2])
                await self._write_batch(batch[len(batch) // 2 :])
                return
            results = [error]
        for entry, result in zip(batch, results, strict=True):
            if entry.future.done():
                continue
            if isinstance(result, Exception):
                entry.future.set_exception(result)
            else:
                entry.future.set_result(result)
