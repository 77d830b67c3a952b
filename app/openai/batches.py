"""OpenAI's Batch API, and what goes beyond it."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response

from app.auth import AnyCaller
from app.bodies import documented_body, json_response, read_model
from app.context import Shared
from app.openai.idempotency import idempotency_key
from app.openai.schemas import ERRORS, IDEMPOTENCY_KEY, BatchList, ResultList
from app.schemas import Deliveries
from llmspool.batches import manage, view
from llmspool.batches.ids import BATCH
from llmspool.batches.results import read_results
from llmspool.deliveries.history import read_deliveries

router = APIRouter(prefix="/v1/batches", tags=["OpenAI"], responses=ERRORS)


@router.post("", summary="Create a batch", openapi_extra=documented_body(manage.NewBatch) | IDEMPOTENCY_KEY)
async def create_batch(request: Request, caller: AnyCaller, context: Shared) -> view.Batch:
    """The whole file is checked first. Then each line runs as a task in the `batch` lane."""
    wanted = await read_model(request, manage.NewBatch)
    return await manage.create_batch(context.spool, caller.submits_as.name, wanted, idempotency_key(request))


@router.get("", summary="List batches")
async def list_batches(
    caller: AnyCaller, context: Shared, after: str | None = None, limit: Annotated[int, Query(ge=1, le=100)] = 20
) -> BatchList:
    """Newest first."""
    start = BATCH.stored(after) if after else None
    return BatchList.of(await view.list_batches(context.spool.db, caller.tenant, start, limit + 1), limit)


@router.get("/{batch_id}", summary="Get a batch")
async def get_batch(batch_id: str, caller: AnyCaller, context: Shared) -> view.Batch:
    """With its counts, tokens and cost so far."""
    return await view.read_batch(context.spool.db, caller.tenant, BATCH.stored(batch_id))


@router.post("/{batch_id}/cancel", summary="Cancel a batch")
async def cancel_batch(batch_id: str, caller: AnyCaller, context: Shared) -> view.Batch:
    """Aborts its running calls. The lines that have ended keep their results."""
    return await manage.cancel_batch(context.spool, caller.tenant, BATCH.stored(batch_id))


@router.post("/{batch_id}/retry", summary="Run a batch's failed lines again")
async def retry_batch(batch_id: str, caller: AnyCaller, context: Shared) -> view.Batch:
    """Answers with a new batch of the lines that failed, expired or were cancelled; asked again, with the same one."""
    return await manage.retry_batch(context.spool, caller.tenant, BATCH.stored(batch_id))


@router.get("/{batch_id}/results", summary="Read a batch's results so far", response_model=ResultList)
async def list_results(
    batch_id: str,
    caller: AnyCaller,
    context: Shared,
    after: Annotated[str, Query(pattern=r"^[0-9]{0,9}$", description="The `last_id` of the page before.")] = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """Output and error lines as they ended. Following the cursor gives each once. A page ends early past 4 MB."""
    page = await read_results(context.spool.db, caller.tenant, BATCH.stored(batch_id), int(after or 0), limit)
    data = list(map(orjson.Fragment, page.lines))
    return json_response({"object": "list", "data": data, "has_more": page.has_more, "last_id": str(page.last_line)})


@router.get("/{batch_id}/webhooks", summary="List a batch's webhooks")
async def list_batch_webhooks(batch_id: str, caller: AnyCaller, context: Shared) -> Deliveries:
    """Each with its attempts."""
    await view.read_batch(context.spool.db, caller.tenant, stored := BATCH.stored(batch_id))
    return Deliveries(data=await read_deliveries(context.spool, stored))
