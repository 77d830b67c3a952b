import asyncio

import pytest

from llmspool.runtime.batcher import BUSY_ITEMS, Batcher


async def test_what_arrives_during_a_write_shares_the_next():
    batches, writing, proceed = [], asyncio.Event(), asyncio.Event()

    async def write(items):
        batches.append(items)
        writing.set()
        await proceed.wait()
        return [item * 2 for item in items]

    batcher = Batcher(write)
    first = batcher.add(1)
    await writing.wait()
    rest = [batcher.add(item) for item in (2, 3, 4)]
    proceed.set()
    assert await asyncio.gather(first, *rest) == [2, 4, 6, 8]
    assert batches == [[1], [2, 3, 4]]


def batcher_and_sizes(monkeypatch, linger, busy_seconds=3600):
    monkeypatch.setattr("llmspool.runtime.batcher.BUSY_SECONDS", busy_seconds)
    monkeypatch.setattr("llmspool.runtime.batcher.LINGER_STEPS", 10**9)
    sizes = []

    async def write(items):
        sizes.append(len(items))
        return items

    return Batcher(write, linger), sizes


@pytest.mark.parametrize(
    ("first", "busy_seconds", "later_sizes"),
    [(BUSY_ITEMS, 3600, [3]), (BUSY_ITEMS - 1, 3600, [1, 2]), (BUSY_ITEMS, 0, [1, 2])],
)
async def test_a_write_waits_for_more_only_soon_after_a_busy_one(monkeypatch, first, busy_seconds, later_sizes):
    batcher, sizes = batcher_and_sizes(monkeypatch, 3600, busy_seconds)
    await asyncio.gather(*map(batcher.add, range(first)))
    early = batcher.add("early")
    await asyncio.sleep(0)  # One turn of the loop, in which the writer sees it.
    await asyncio.wait_for(asyncio.gather(early, batcher.add("late"), batcher.add("last")), 30)
    assert sizes == [first, *later_sizes]


async def test_a_steady_stream_holds_a_write_up_no_longer_than_the_linger(monkeypatch):
    batcher, sizes = batcher_and_sizes(monkeypatch, 0.0001)
    await asyncio.gather(*map(batcher.add, range(1000)))
    for item in range(900):
        last = batcher.add(item)
        await asyncio.sleep(0)
    await last
    assert sizes[1] < 900


async def test_an_item_that_cannot_be_written_fails_alone():
    async def write(items):
        return [1 / item for item in items]

    batcher = Batcher(write)
    results = await asyncio.gather(*map(batcher.add, (1, 2, 0, 4, 5)), return_exceptions=True)
    assert isinstance(results.pop(2), ZeroDivisionError)
    assert results == [1, 0.5, 0.25, 0.2]
