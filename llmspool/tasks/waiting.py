"""Clients waiting for tasks to end. They share one query, and hold no connection."""

import asyncio
import time

from llmspool.db.database import Database
from llmspool.db.signals import hint
from llmspool.runtime.loops import DATABASE_AWAY, Loop
from llmspool.tasks.reading import read_ended, read_task
from llmspool.tasks.view import TaskRow

POLL_SECONDS = 0.5  # For when no signal comes: behind a pooler, or after a lost connection.

Waiter = asyncio.Future[TaskRow | None]


class Waiters:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: dict[str, set[Waiter]] = {}
        self._ids_by_hint: dict[str, str] = {}  # On a collision, the poll serves the one left out.
        self._worth_reading: set[str] = set()
        self._polled_at = 0.0
        self.closed = False
        self._reader = Loop("read awaited tasks", self._read, interval=POLL_SECONDS, vital=True)
        self.run = self._reader.run

    async def wait(self, task: TaskRow, seconds: float) -> TaskRow:
        """The task as soon as it has ended, or as it stands when the time is up."""
        if task.finished_at or not seconds or self.closed:
            return task
        if ended := await self._until_ended(task.id, seconds):
            return ended
        try:
            return await read_task(self._db, None, task.id)
        except DATABASE_AWAY:  # The task is stored, so its submitter must not be told to try again.
            return task

    async def _until_ended(self, task_id: str, seconds: float) -> TaskRow | None:
        loop = asyncio.get_running_loop()
        waiter: Waiter = loop.create_future()
        self._waiters.setdefault(task_id, set()).add(waiter)
        self._ids_by_hint[hint(task_id)] = task_id
        self.on_ended([hint(task_id)])  # It may have ended just now.
        alarm = loop.call_later(seconds, _resolve, waiter, None)
        try:
            return await waiter
        finally:
            alarm.cancel()
            self._waiters[task_id].discard(waiter)
            if not self._waiters[task_id]:
                del self._waiters[task_id]
                self._ids_by_hint.pop(hint(task_id), None)

    def on_ended(self, hints: list[str]) -> None:
        if awaited := self._ids_by_hint.keys() & hints:
            self._worth_reading.update(self._ids_by_hint[each] for each in awaited)
            self._reader.wake()

    def close(self) -> None:
        """Ends every wait, so that a shutdown is not held up."""
        self.closed = True
        for waiters in self._waiters.values():
            for waiter in waiters:
                _resolve(waiter, None)

    async def _read(self) -> None:
        ids, self._worth_reading = self._worth_reading, set()
        if time.monotonic() - self._polled_at >= POLL_SECONDS * 0.9:
            self._polled_at = time.monotonic()
            ids = set(self._waiters)
        if not ids:
            return
        for task_id, task in (await read_ended(self._db, ids)).items():
            for waiter in self._waiters.get(task_id, ()):
                _resolve(waiter, task)


def _resolve(waiter: Waiter, task: TaskRow | None) -> None:
    if not waiter.done():
        waiter.set_result(task)
