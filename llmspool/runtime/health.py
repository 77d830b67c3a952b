"""The health and metrics routes of every role."""

from collections.abc import Callable, Mapping

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from llmspool.db.database import Database
from llmspool.runtime.liveness import stuck_steps
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.telemetry.instruments import Gauge, Readings
from llmspool.telemetry.scrape import MEDIA_TYPE, Source, scrape

PATHS = frozenset({"/healthz", "/readyz", "/metrics"})

AVAILABLE = Gauge("dependency_up", "Whether this process can use something that it needs.", "dependency")


class Health(BaseModel):
    ok: bool = Field(examples=[True])
    unavailable: list[str] = Field(description="What the role needs and cannot reach.", examples=[[]])
    stuck: list[str] = Field(description="Its loops that have been in one step for too long.", examples=[[]])


def health_routes(db: Database, needs: Mapping[str, Callable[[], bool]]) -> APIRouter:
    router = APIRouter(tags=["Health"])

    async def availability() -> dict[str, bool]:
        return {name: available() for name, available in needs.items()} | {"postgresql": await _takes_writes(db)}

    async def read_availability() -> Readings:
        return {AVAILABLE: {(name,): up for name, up in (await availability()).items()}}

    dependencies = Source("dependencies", read_availability, keep_seconds=0)

    @router.get("/healthz", summary="Liveness", response_model=Health, responses={503: {"model": Health}})
    async def check_alive() -> JSONResponse:
        """503 when a loop is stuck, which a restart cures. An outage of PostgreSQL or Kafka does not count."""
        return _answer([])

    @router.get("/readyz", summary="Readiness", response_model=Health, responses={503: {"model": Health}})
    async def check_ready() -> JSONResponse:
        """200 when the role can do its work. The API needs PostgreSQL, but not Kafka."""
        return _answer([name for name, up in (await availability()).items() if not up])

    @router.get("/metrics", include_in_schema=False)
    async def read_metrics() -> Response:
        return Response(await scrape([dependencies]), media_type=MEDIA_TYPE)

    return router


def health_app(db: Database, needs: Mapping[str, Callable[[], bool]]) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(health_routes(db, needs))
    return app


async def _takes_writes(db: Database) -> bool:
    """After a failover, an old connection or address can lead to a standby."""
    try:
        return await db.fetch("SELECT current_setting('transaction_read_only')") == [("off",)]
    except DATABASE_AWAY:
        return False


def _answer(unavailable: list[str]) -> JSONResponse:
    stuck = stuck_steps()
    health = Health(ok=not (unavailable or stuck), unavailable=unavailable, stuck=stuck)
    return JSONResponse(health.model_dump(), 200 if health.ok else 503)
