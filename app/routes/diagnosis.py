"""Why work is slow."""

from functools import cache
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from app.auth import require_admin
from app.context import Shared
from app.problems import documented
from llmspool.diagnosis.diagnoser import DEFAULT_WINDOW_SECONDS, LONGEST_WINDOW_SECONDS, Diagnoser
from llmspool.diagnosis.findings import Diagnosis
from llmspool.diagnosis.model_reading import with_reading

Window = Annotated[float, Query(ge=1, le=LONGEST_WINDOW_SECONDS, description="How many seconds to look back.")]
Reading = Annotated[bool, Query(description="Also wait for a model's reading, which is a paid call.")]

router = APIRouter(tags=["Diagnosis"], dependencies=[Depends(require_admin)], responses=documented(401, 403, 422))
_diagnoser_of = cache(Diagnoser)


@router.get("/admin/diagnosis", summary="Diagnose")
async def get_diagnosis(
    context: Shared, window: Window = DEFAULT_WINDOW_SECONDS, reading: Reading = False
) -> Diagnosis:
    """What is wrong and what to do, the likeliest cause first. It answers with Kafka or PostgreSQL down too."""
    diagnosis = await _diagnoser_of(context.spool).diagnose(window)
    return await with_reading(context.spool, diagnosis) if reading else diagnosis
