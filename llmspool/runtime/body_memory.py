"""Bounds the memory that large HTTP bodies take, however many arrive at once."""

import asyncio
from collections import Counter

# A body up to this size never waits.
SMALL_BYTES = 256 * 1024
# Each byte is in memory several times over until it is stored.
BUDGET_BYTES = 16 * 1024 * 1024


class BodyMemory:
    """Bytes count from when they are read until the asyncio task that read them gives them back, or ends.

    With the budget spent, one body at a time may go beyond it, or half-read ones would wait for each other
    for ever. The others stay unread, so TCP holds their senders back.
    """

    def __init__(self) -> None:
        self._taken: Counter[asyncio.Task[object]] = Counter()
        self._total = 0
        self._overdrawing: asyncio.Task[object] | None = None
        self._freed = asyncio.Event()

    async def take(self, size: int) -> None:
        reader = asyncio.current_task()
        assert reader
        if reader not in self._taken:
            self._taken[reader] = 0
            reader.add_done_callback(self.give_back)
        while self._total + size > BUDGET_BYTES and self._overdrawing is not reader:
            if self._overdrawing is None:
                self._overdrawing = reader
            else:
                await self._freed.wait()
        self._taken[reader] += size
        self._total += size

    def give_back(self, reader: asyncio.Task[object] | None) -> None:
        if reader is None or reader not in self._taken:
            return
        self._total -= self._taken.pop(reader)
        if self._overdrawing is reader:
            self._overdrawing = None
        self._freed.set()
        self._freed.clear()
