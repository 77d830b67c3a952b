"""The health routes of every role."""

from collections.abc import Callable, Mapping

from fastapi import APIRouter, FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from llmspool.db.database import Database
from llmspool.runtime.loops import DATABASE_AWAY


class Health(BaseModel):
    ok: bool = Field(examples=[True])
    unavailable: list[str] = Field(description="What the role needs and cannot reach.", examples=[[]])


def health_routes(db: Database, needs: Mapping[str, Callable[[], bool]]) -> APIRouter:
    router = APIRouter(tags=["Health"])

    @router.get("/healthz", summary="Liveness")
    async def check_alive() -> Health:
        """Answers as long as the process does."""
        return Health(ok=True, unavailable=[])

    @router.get("/readyz", summary="Readiness", response_model=Health, responses={503: {"model": Health}})
    async def check_ready() -> JSONResponse:
        """200 when the role can do its work. The API needs PostgreSQL, but not Kafka."""
        unavailable = [name for name, available in needs.items() if not available()]
        try:
            await db.fetch("SELECT 1")
        except DATABASE_AWAY:
            unavailable.append("postgresql")
        health = Health(ok=not unavailable, unavailable=unavailable)
        return JSONResponse(health.model_dump(), 200 if health.ok else 503)

    return router


def health_app(db: Database, needs: Mapping[str, Callable[[], bool]]) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(health_routes(db, needs))
    return app
