"""Seeing, pausing and resuming pipelines."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel

from app.auth import require_admin
from app.context import Shared
from app.problems import documented
from llmspool.pipelines.control import PipelineOverview, known_pipeline, read_overview, set_paused

PipelineName = Annotated[str, Path(examples=["submit"])]

router = APIRouter(
    prefix="/admin/pipelines",
    tags=["Pipelines"],
    dependencies=[Depends(require_admin)],
    responses=documented(401, 403, 422, 503),
)


class Pipelines(BaseModel):
    data: list[PipelineOverview]


@router.get("", summary="List pipelines")
async def list_pipelines(context: Shared) -> Pipelines:
    """Those in the config, and `submit`, which reads the submit topic."""
    spool = context.spool
    return Pipelines(data=[await read_overview(spool.db, each) for each in spool.topics.pipelines.values()])


@router.get("/{name}", summary="Get a pipeline", responses=documented(404))
async def get_pipeline(name: PipelineName, context: Shared) -> PipelineOverview:
    """Its state, why it waits, and what has become of its records."""
    return await read_overview(context.spool.db, known_pipeline(context.spool, name))


@router.post("/{name}/pause", summary="Pause a pipeline", responses=documented(404))
async def pause_pipeline(name: PipelineName, context: Shared) -> PipelineOverview:
    """It makes no further task, and its records wait in Kafka. The tasks that it has made go on."""
    await set_paused(context.spool.db, known_pipeline(context.spool, name), True)
    return await get_pipeline(name, context)


@router.post("/{name}/resume", summary="Resume a pipeline", responses=documented(404))
async def resume_pipeline(name: PipelineName, context: Shared) -> PipelineOverview:
    """It goes on where it stopped."""
    await set_paused(context.spool.db, known_pipeline(context.spool, name), False)
    return await get_pipeline(name, context)
