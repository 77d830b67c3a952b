"""Everything at a glance."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from app.auth import require_admin
from app.context import Shared
from app.problems import documented
from llmspool.overview.causes import Causes, read_causes
from llmspool.overview.series import LONGEST_WINDOW
from llmspool.overview.summary import Overview, overview_of_all

Window = Annotated[int, Query(ge=60, le=LONGEST_WINDOW, description="How many seconds to look back.")]
DEFAULT_WINDOW = 900

router = APIRouter(prefix="/admin", dependencies=[Depends(require_admin)], responses=documented(401, 403, 503))


@router.get("/overview", tags=["Overview"], summary="Get the overview", responses=documented(422))
async def get_overview(context: Shared, window: Window = DEFAULT_WINDOW) -> Overview:
    """The backlog, the workers and each model's state now, and calls, wait, cost and backlog over time."""
    return await overview_of_all(context.spool, window)


@router.get("/dead-letters/causes", tags=["Dead letters"], summary="Group dead letters by cause")
async def list_causes(context: Shared) -> Causes:
    """By error type, model and tenant, which are also filters for listing, requeueing and dismissing them."""
    return await read_causes(context.spool.db, None)
