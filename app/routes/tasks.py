"""Reading tasks, and acting on one."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from app import schemas
from app.auth import AnyCaller
from app.bodies import documented_body, json_response, page_response, read_model
from app.context import Shared
from app.paging import Paging
from app.problems import documented
from app.routes.submit import MAX_WAIT_SECONDS
from llmspool.jobs.attempt_history import read_attempts
from llmspool.tasks import content, dead_letters, reading
from llmspool.tasks.erase import erase

router = APIRouter(tags=["Tasks"], responses=documented(401, 422, 503))

TaskId = Annotated[str, Path(examples=[schemas.EXAMPLE_TASK["id"]])]
REQUEUE_BODY = documented_body(dead_letters.Requeue, required=False)
_STORED_BYTES: dict[int | str, dict[str, Any]] = documented(404) | {200: {"content": {"application/octet-stream": {}}}}


class TaskQuery(reading.TaskFilter, Paging):
    pass


@router.get("/tasks", summary="List tasks", response_model=schemas.TaskPage)
async def list_tasks(query: Annotated[TaskQuery, Query()], caller: AnyCaller, context: Shared) -> Response:
    """Newest first. A page ends early once its results pass 16 MB."""
    page = await reading.list_tasks(context.spool.db, caller.tenant, query, query.cursor, query.limit)
    return await page_response(context, page)


@router.get(
    "/tasks/{id}",
    summary="Get a task, or wait for it",
    response_model=schemas.Task,
    responses=documented(404),
)
async def get_task(
    id: TaskId,
    caller: AnyCaller,
    context: Shared,
    wait: Annotated[float, Query(ge=0, description=f"Seconds; over {MAX_WAIT_SECONDS} counts as that.")] = 0,
) -> Response:
    """With `wait`, answers as soon as the task ends, or with its present state when the time is up."""
    task = await context.waiters.wait(await context.read(caller.tenant, id), min(wait, MAX_WAIT_SECONDS))
    return json_response((await content.with_result(context.spool, task)).public())


@router.get("/tasks/{id}/attempts", summary="List a task's calls", responses=documented(404))
async def list_attempts(id: TaskId, caller: AnyCaller, context: Shared) -> schemas.Attempts:
    """Every call of every run, oldest first."""
    task = await reading.read_task(context.spool.db, caller.tenant, id)
    return schemas.Attempts(data=(await read_attempts(context.spool.db, context.spool.tasks, [task.id]))[task.id])


@router.get("/tasks/{id}/request", summary="Get what a task asks", response_class=Response, responses=_STORED_BYTES)
async def get_request(id: TaskId, caller: AnyCaller, context: Shared) -> Response:
    """The messages and parameters, as JSON; for an unreadable message, its bytes."""
    return _stored(await content.read_request(context.spool, caller.tenant, id))


@router.get(
    "/tasks/{id}/response",
    summary="Get the provider's response",
    response_class=Response,
    responses=_STORED_BYTES,
)
async def get_response(id: TaskId, caller: AnyCaller, context: Shared) -> Response:
    """Byte for byte, for what `result` leaves out, such as reasoning or log probabilities."""
    return _stored(await content.read_response(context.spool, caller.tenant, id))


@router.post("/tasks/{id}/cancel", summary="Cancel a task", response_model=schemas.Task, responses=documented(404, 409))
async def cancel_task(id: TaskId, caller: AnyCaller, context: Shared) -> Response:
    """Aborts its call if one is running. 409 if it has succeeded or failed."""
    return json_response((await context.cancel(caller.tenant, id)).public())


@router.post(
    "/tasks/{id}/requeue",
    summary="Run a failed task again",
    response_model=schemas.Task,
    responses=documented(400, 403, 404, 409, 413, 429),
    openapi_extra=REQUEUE_BODY,
)
async def requeue_task(id: TaskId, request: Request, caller: AnyCaller, context: Shared) -> Response:
    """It keeps its id and history, and starts a new run with all its attempts."""
    wanted = await read_model(request, dead_letters.Requeue, required=False)
    return json_response((await dead_letters.requeue(context.spool, caller.tenant, id, wanted.model)).public())


@router.post(
    "/tasks/{id}/dismiss",
    summary="Dismiss a failed task",
    response_model=schemas.Task,
    responses=documented(404, 409),
)
async def dismiss_task(id: TaskId, caller: AnyCaller, context: Shared) -> Response:
    """It stays failed, but is no longer a dead letter."""
    return json_response((await dead_letters.dismiss(context.spool, caller.tenant, id)).public())


@router.delete("/tasks/{id}", summary="Erase a task", status_code=204, responses=documented(404))
async def erase_task(id: TaskId, caller: AnyCaller, context: Shared) -> None:
    """Removes its request, answer, attempts and webhooks now. If it is unfinished, it stops."""
    await erase(context.spool, caller.tenant, id)


def _stored(body: bytes) -> Response:
    return Response(body, headers={"x-content-type-options": "nosniff"}, media_type="application/octet-stream")
