"""Every tenant's dead letters, for the admin."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from app import schemas
from app.auth import require_admin
from app.bodies import documented_body, page_response, read_model
from app.context import Shared
from app.paging import Paging
from app.problems import documented
from app.routes.tasks import dismiss_task, requeue_task
from llmspool.tasks import dead_letters
from llmspool.tasks.dead_letters import DeadLetterFilter, DeadLetterSelection

router = APIRouter(
    prefix="/admin/dead-letters",
    tags=["Dead letters"],
    dependencies=[Depends(require_admin)],
    responses=documented(401, 403, 422, 503),
)
_SELECTION = documented_body(DeadLetterSelection)


class DeadLetterQuery(DeadLetterFilter, Paging):
    pass


@router.get("", summary="List dead letters", response_model=schemas.TaskPage)
async def list_dead_letters(query: Annotated[DeadLetterQuery, Query()], context: Shared) -> Response:
    """Failed tasks that were neither requeued nor dismissed, newest first."""
    return page_response(await dead_letters.list_dead_letters(context.spool, query, query.cursor, query.limit))


@router.post("/requeue", summary="Requeue by filter", responses=documented(400, 413), openapi_extra=_SELECTION)
async def requeue_dead_letters(request: Request, context: Shared) -> schemas.Affected:
    """Passes over unreadable messages, and tasks whose model is no longer configured."""
    selection = await read_model(request, DeadLetterSelection)
    return schemas.Affected(count=await dead_letters.requeue_many(context.spool, selection), dry_run=selection.dry_run)


@router.post("/dismiss", summary="Dismiss by filter", responses=documented(400, 413), openapi_extra=_SELECTION)
async def dismiss_dead_letters(request: Request, context: Shared) -> schemas.Affected:
    """They stay failed, and can still be requeued one by one."""
    selection = await read_model(request, DeadLetterSelection)
    return schemas.Affected(count=await dead_letters.dismiss_many(context.spool, selection), dry_run=selection.dry_run)


for verb, endpoint in (("requeue", requeue_task), ("dismiss", dismiss_task)):
    router.add_api_route(
        f"/{{id}}/{verb}",
        endpoint,
        methods=["POST"],
        name=f"{verb}_dead_letter",
        summary=f"{verb.capitalize()} one",
        response_model=schemas.Task,
        responses=documented(404, 409),
    )
