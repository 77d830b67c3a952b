"""Moves tasks' content between PostgreSQL and the object stores, unseen by clients."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from pydantic_core import from_json, to_json

from llmspool.content.objects import REQUEST, RESPONSE, RESULT, read_part, upload
from llmspool.content.references import fill_in, references_in
from llmspool.content.store import Denied, NoSuchObject
from llmspool.db.database import Database, array
from llmspool.jobs.outcomes import Success
from llmspool.models.prices import BYTES_PER_TOKEN
from llmspool.ordering.threads import Turn
from llmspool.refusals import FieldError, Invalid, NotFound, TooLarge
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.reading import SMALL_RESULT_BYTES, VISIBLE, checked_id, no_such_task
from llmspool.tasks.view import TaskRow

_AT_ONCE = 16
_INSTRUCTIONS = ("system", "developer")


async def stow(spool: Spool, tasks: Sequence[NewTask]) -> Sequence[NewTask]:
    """Between `admit` and `submit`: measures the objects referred to, and uploads large requests."""
    if not any(task.references or len(task.body) > spool.stores.threshold for task in tasks):
        return tasks
    stowed: list[NewTask] = []
    for start in range(0, len(tasks), _AT_ONCE):
        stowed += await asyncio.gather(*(_stow(spool, task) for task in tasks[start : start + _AT_ONCE]))
    return stowed


async def _stow(spool: Spool, task: NewTask) -> NewTask:
    size, tokens = task.size, task.input_estimate
    for field, reference in task.references:
        store, name = spool.stores.holding(reference.url)
        try:
            found = await store.size(name)
        except (NoSuchObject, Denied):
            raise Invalid(FieldError(field, f"{reference.url} does not exist, or may not be read")) from None
        tokens += 0 if reference.is_image else found // BYTES_PER_TOKEN
        if (size := size + found) > (limit := spool.settings.max_request_bytes):
            raise TooLarge(f"{field}: with the objects it refers to, the request is over the limit of {limit:,} bytes")
    stored_as = await upload(spool.db, spool.stores, {REQUEST: task.body})
    return replace(task, size=size, input_estimate=tokens, stored_as=stored_as)


async def stow_answer(spool: Spool, answer: Success) -> None:
    answer.stored_as = await upload(spool.db, spool.stores, {RESULT: answer.result, RESPONSE: answer.response})


async def with_result(spool: Spool, task: TaskRow) -> TaskRow:
    """Every task passes through here on its way to a client."""
    if task.result_object is None:
        return task
    return replace(task, result=await read_part(spool.stores, task.result_object, RESULT, b""), result_object=None)


async def read_request(spool: Spool, tenant: str | None, task_id: str) -> bytes:
    name, body = await _read_row(spool, tenant, task_id, "body", "task_requests")
    return await read_part(spool.stores, name, REQUEST, body)


async def read_response(spool: Spool, tenant: str | None, task_id: str) -> bytes:
    name, response = await _read_row(spool, tenant, task_id, "response", "task_results")
    if response is None:
        raise NotFound("The task has no answer.")
    return await read_part(spool.stores, name, RESPONSE, response)


async def read_small_responses(db: Database, ids: Sequence[str]) -> list[bytes | None]:
    """Whoever they belong to. None for one that is left to `read_response`."""
    rows = await db.fetch_by_index(
        f"""
        SELECT task_id::text, response FROM llmspool.task_results
        WHERE task_id = ANY (%(ids)s::uuid[]) AND object IS NULL AND length(response) <= {SMALL_RESULT_BYTES}
        """,
        {"ids": array(ids)},
    )
    found: dict[str, bytes] = dict(rows)
    return list(map(found.get, ids))


async def _read_row(spool: Spool, tenant: str | None, task_id: str, column: str, table: str) -> tuple[Any, ...]:
    rows = await spool.db.fetch(
        f"""
        SELECT object, {column} FROM llmspool.tasks AS job LEFT JOIN llmspool.{table} ON task_id = job.id
        WHERE job.id = %(id)s AND {VISIBLE}
        """,
        {"id": checked_id(task_id), "tenant": tenant},
    )
    if not rows:
        raise no_such_task()
    return rows[0]


async def assemble_request(spool: Spool, task_id: str, body: bytes, earlier: Sequence[Turn], size: int) -> bytes:
    """The request as the model is to get it. Raises ValueError if that can never be made."""
    request = from_json(body or await read_request(spool, None, task_id))
    messages = request.get("messages", [])
    await _fill_in(spool, messages, size)
    if earlier:
        memory: list[dict[str, Any]] = []
        for turn in earlier:
            said = await _messages_of(spool, turn)
            try:
                await _fill_in(spool, said, size)
            except ValueError:  # An object that it referred to is gone, which must not end the thread.
                continue
            memory += said if memory or said[0]["role"] == "user" else []  # A tool's result needs its call.
        start = next((index for index, each in enumerate(messages) if each["role"] not in _INSTRUCTIONS), len(messages))
        messages[start:start] = memory
    return to_json(request)


async def _fill_in(spool: Spool, messages: list[dict[str, Any]], max_bytes: int) -> None:
    await fill_in(spool.stores, references_in(message.get("content") for message in messages), max_bytes)


async def _messages_of(spool: Spool, turn: Turn) -> list[dict[str, Any]]:
    asked = from_json(await read_part(spool.stores, turn.body_object, REQUEST, turn.body))["messages"]
    result = from_json(await read_part(spool.stores, turn.result_object, RESULT, turn.result))
    answer = {"role": "assistant", "content": result["text"] or result.get("refusal")}
    if "tool_calls" in result:
        answer["tool_calls"] = result["tool_calls"]
    return [*(message for message in asked if message["role"] not in _INSTRUCTIONS), answer]
