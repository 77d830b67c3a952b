"""The state of the models, and what has been used of them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from app import schemas
from app.auth import AnyCaller, require_admin
from app.context import Shared
from app.problems import documented
from llmspool.models.outages import set_paused
from llmspool.models.overview import ModelOverview, known_model, read_overview
from llmspool.models.usage import UsageFilter, read_usage

ModelName = Annotated[str, Path(examples=["default"])]

usage_router = APIRouter(tags=["Models"], responses=documented(401, 422, 503))
router = APIRouter(
    prefix="/admin/models",
    tags=["Models"],
    dependencies=[Depends(require_admin)],
    responses=documented(401, 403, 422, 503),
)


@usage_router.get("/usage", summary="Get usage")
async def get_usage(query: Annotated[UsageFilter, Query()], caller: AnyCaller, context: Shared) -> schemas.UsageReport:
    """Calls, tokens and cost by day, tenant and model. A tenant sees its own."""
    rows = await read_usage(context.spool.db, caller.tenant, query)
    return schemas.UsageReport(data=rows, currency=context.spool.settings.currency)


@router.get("", summary="List models")
async def list_models(context: Shared) -> schemas.Models:
    """Each with its state, the limits in force and what has been spent."""
    return schemas.Models(data=[await read_overview(context.spool, name) for name in context.spool.settings.models])


@router.post("/{name}/pause", summary="Pause a model", responses=documented(404))
async def pause_model(name: ModelName, context: Shared) -> ModelOverview:
    """No further call starts. Its tasks wait, and do not go to its fallbacks."""
    await set_paused(context.spool.db, known_model(context.spool, name), True)
    return await read_overview(context.spool, name)


@router.post("/{name}/resume", summary="Resume a model", responses=documented(404))
async def resume_model(name: ModelName, context: Shared) -> ModelOverview:
    """Ends a pause. If the model is parked, it is probed at once."""
    await set_paused(context.spool.db, known_model(context.spool, name), False)
    return await read_overview(context.spool, name)
