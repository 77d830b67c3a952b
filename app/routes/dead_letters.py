"""Dead letters: a tenant's own, and under /admin everyone's."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from app import schemas
from app.auth import AnyCaller, require_admin
from app.bodies import documented_body, page_response, read_model
from app.context import Shared
from app.paging import Paging
from app.problems import documented
from app.routes.tasks import REQUEUE_BODY, dismiss_task, requeue_task
from llmspool.tasks import dead_letters
from llmspool.tasks.dead_letters import DeadLetterFilter, DeadLetterSelection, RequeueSelection, RequeueTally, Tally

router = APIRouter(prefix="/dead-letters", tags=["Dead letters"], responses=documented(401, 422, 503))


class DeadLetterQuery(DeadLetterFilter, Paging):
    pass


@router.get("", summary="List dead letters", response_model=schemas.TaskPage)
async def list_dead_letters(query: Annotated[DeadLetterQuery, Query()], caller: AnyCaller, context: Shared) -> Response:
    """Failed tasks that were neither requeued nor dismissed, newest first."""
    page = await dead_letters.list_dead_letters(context.spool, caller.tenant, query, query.cursor, query.limit)
    return await page_response(context, page)


@router.post(
    "/requeue",
    summary="Requeue by filter",
    responses=documented(400, 413),
    openapi_extra=documented_body(RequeueSelection),
)
async def requeue_dead_letters(request: Request, caller: AnyCaller, context: Shared) -> RequeueTally:
    """Passes over what still cannot be read, tasks whose model is gone or no longer allowed, and all beyond the cap."""
    return await dead_letters.requeue_many(context.spool, caller.tenant, await read_model(request, RequeueSelection))


@router.post(
    "/dismiss",
    summary="Dismiss by filter",
    responses=documented(400, 413),
    openapi_extra=documented_body(DeadLetterSelection),
)
async def dismiss_dead_letters(request: Request, caller: AnyCaller, context: Shared) -> Tally:
    """They stay failed, and can still be requeued one by one."""
    return await dead_letters.dismiss_many(context.spool, caller.tenant, await read_model(request, DeadLetterSelection))


admin_router = APIRouter(
    prefix="/admin",
    dependencies=[Depends(require_admin)],
    responses=documented(401, 403, 422, 503),
    generate_unique_id_function=lambda route: f"admin_{route.name}",
)
admin_router.include_router(router)
for verb, endpoint, statuses in (
    ("requeue", requeue_task, (400, 404, 409, 413, 429)),
    ("dismiss", dismiss_task, (404, 409)),
):
    admin_router.add_api_route(
        f"/dead-letters/{{id}}/{verb}",
        endpoint,
        methods=["POST"],
        tags=["Dead letters"],
        summary=f"{verb.capitalize()} one",
        response_model=schemas.Task,
        responses=documented(*statuses),
        openapi_extra=REQUEUE_BODY if endpoint is requeue_task else None,
    )
