"""What the pages show that the HTTP API has only for admins, or only with whole answers."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from app.bodies import json_response
from app.console.session import Viewer
from app.context import Context, Shared
from app.routes.dead_letters import DeadLetterQuery
from app.routes.overview import DEFAULT_WINDOW, Window
from app.routes.tasks import TaskQuery
from llmspool.overview.causes import Causes, read_causes
from llmspool.overview.excerpts import read_excerpts
from llmspool.overview.summary import Overview, TenantOverview, overview_of_all, overview_of_tenant
from llmspool.tasks.dead_letters import list_dead_letters
from llmspool.tasks.reading import Page, list_tasks

router = APIRouter()


@router.get("/overview")
async def show_overview(viewer: Viewer, context: Shared, window: Window = DEFAULT_WINDOW) -> Overview | TenantOverview:
    if viewer.tenant is None:
        return await overview_of_all(context.spool, window)
    return await overview_of_tenant(context.spool, viewer.submits_as, window)


@router.get("/tasks")
async def show_tasks(query: Annotated[TaskQuery, Query()], viewer: Viewer, context: Shared) -> Response:
    return await _rows(context, await list_tasks(context.spool.db, viewer.tenant, query, query.cursor, query.limit))


@router.get("/dead-letters")
async def show_dead_letters(query: Annotated[DeadLetterQuery, Query()], viewer: Viewer, context: Shared) -> Response:
    [(now,)] = await context.spool.db.fetch("SELECT now()")
    page = await list_dead_letters(context.spool, viewer.tenant, query, query.cursor, query.limit)
    return await _rows(context, page, at=now)


@router.get("/dead-letters/causes")
async def show_causes(viewer: Viewer, context: Shared) -> Causes:
    return await read_causes(context.spool.db, viewer.tenant)


async def _rows(context: Context, page: Page, **more: datetime) -> Response:
    excerpts = await read_excerpts(context.spool.db, (task.id for task in page.tasks))
    rows = [
        replace(task, result=None, metadata=b"{}").public() | {"excerpt": excerpts.get(task.id)} for task in page.tasks
    ]
    return json_response({"data": rows, "next": page.next, **more})
