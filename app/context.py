"""What the routes of one API process share."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated

from fastapi import Depends, Request

from llmspool.content.objects import discard
from llmspool.runtime.batcher import Batcher
from llmspool.runtime.body_memory import BodyMemory
from llmspool.spool import Spool
from llmspool.tasks.cancel import cancel, cancel_unlocked
from llmspool.tasks.content import read_response, read_small_responses, stow
from llmspool.tasks.reading import checked_id, read_small_tasks, read_task
from llmspool.tasks.submit import Group, submit
from llmspool.tasks.view import TaskRow
from llmspool.tasks.waiting import Waiters
from llmspool.tenants.directory import Directory

LINGER_SECONDS = 0.01


class Context:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.directory = Directory(spool.db)
        self.memory = BodyMemory()
        self.waiters = Waiters(spool.db)
        # One for each tenant, so that none waits for another's locks.
        self._submissions: defaultdict[str, Batcher[Group, list[TaskRow]]] = defaultdict(
            lambda: Batcher(partial(submit, spool), LINGER_SECONDS)
        )
        self._cancels: Callable[[str | None], Batcher[str, TaskRow | None]] = cache(
            lambda tenant: Batcher(partial(cancel_unlocked, spool, tenant))
        )
        self._reads: Batcher[str, TaskRow | None] = Batcher(partial(read_small_tasks, spool.db))
        self._responses: Batcher[str, bytes | None] = Batcher(partial(read_small_responses, spool.db))

    async def submit(self, group: Group) -> list[TaskRow]:
        """Stores all of one tenant's tasks, or raises why it stored none."""
        size = sum(len(task.body) for task in group)
        group = await stow(self.spool, group)
        try:
            return await self._submissions[group[0].tenant].add(group, size)
        finally:  # A replay or a refusal leaves its uploads loose.
            if uploads := [task.stored_as for task in group if task.stored_as]:
                await discard(self.spool.db, self.spool.stores, uploads)

    async def read(self, tenant: str | None, task_id: str) -> TaskRow:
        """Clients that poll share a statement."""
        task = await self._reads.add(checked_id(task_id))
        return task if task and tenant in (None, task.tenant) else await read_task(self.spool.db, tenant, task_id)

    async def response_to(self, task: TaskRow) -> bytes:
        return await self._responses.add(task.id) or await read_response(self.spool, task.tenant, task.id)

    async def cancel(self, tenant: str | None, task_id: str) -> TaskRow:
        return await self._cancels(tenant).add(checked_id(task_id)) or await cancel(self.spool, tenant, task_id)


async def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Shared = Annotated[Context, Depends(context_of)]
