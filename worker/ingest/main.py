"""Runs a reader for each pipeline while the worker runs."""

import asyncio
import atexit
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Sequence

from llmspool.kafka.clients import new_admin
from llmspool.runtime.role import Role
from worker.ingest.reader import Reader

START_SECONDS = 10
LEAVE_GROUPS_SECONDS = 2


@contextlib.asynccontextmanager
async def ingesting(role: Role) -> AsyncIterator[None]:
    """The block is entered once new pipelines have stored where they start, or have failed to.

    No pipeline reads before that, or its first results could pass by a further step that starts at `latest`.
    """
    spool, go, stopping = role.spool, threading.Event(), threading.Event()
    admin = new_admin(spool.settings)
    readers = [Reader(spool, pipeline, admin, go, stopping) for pipeline in spool.topics.pipelines.values()]
    # Daemons, because closing a consumer can block for as long as its brokers are away.
    threads = [
        threading.Thread(target=each.run, name=f"pipeline {each.pipeline.name}", daemon=True) for each in readers
    ]
    try:
        for thread in threads:
            thread.start()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                for reader in readers:
                    if reader.pipeline.start == "latest":
                        await reader.tried_to_start.wait()
        go.set()
        yield
    finally:
        stopping.set()
        go.set()
        atexit.register(_let_leave, threads)  # They leave their groups while the worker drains.


def _let_leave(threads: Sequence[threading.Thread]) -> None:
    until = time.monotonic() + LEAVE_GROUPS_SECONDS
    for thread in threads:
        thread.join(max(until - time.monotonic(), 0))
