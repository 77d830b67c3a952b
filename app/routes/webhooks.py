"""The history of webhooks, and sending them again."""

from uuid import UUID

from fastapi import APIRouter, Request

from app import schemas
from app.auth import AnyCaller
from app.bodies import documented_body, read_model
from app.context import Shared
from app.problems import documented
from app.routes.tasks import TaskId
from llmspool.deliveries.history import read_deliveries
from llmspool.deliveries.redeliver import Redelivery, redeliver, redeliver_many
from llmspool.refusals import FieldError, Forbidden, Invalid
from llmspool.tasks.reading import read_task
from llmspool.tenants.manage import read_tenant

router = APIRouter(tags=["Webhooks"], responses=documented(401, 404, 422, 503))


@router.get("/tasks/{id}/webhooks", summary="List a task's webhooks")
async def list_webhooks(id: TaskId, caller: AnyCaller, context: Shared) -> schemas.Deliveries:
    """One delivery for each run that has ended, with its attempts."""
    task = await read_task(context.spool.db, caller.tenant, id)
    return schemas.Deliveries(data=await read_deliveries(context.spool, task.id))


@router.post(
    "/tasks/{id}/webhooks/{delivery_id}/redeliver",
    summary="Send a webhook again",
    status_code=202,
    responses=documented(409),
)
async def redeliver_webhook(id: TaskId, delivery_id: UUID, caller: AnyCaller, context: Shared) -> schemas.Deliveries:
    """Sends the same event with the same `webhook-id`, now. No model is called."""
    task = await read_task(context.spool.db, caller.tenant, id)
    await redeliver(context.spool, task.id, str(delivery_id))
    return schemas.Deliveries(data=await read_deliveries(context.spool, task.id))


@router.post(
    "/webhooks/redeliver",
    summary="Send a tenant's webhooks again",
    responses=documented(400, 403, 413),
    openapi_extra=documented_body(Redelivery),
)
async def redeliver_webhooks(request: Request, caller: AnyCaller, context: Shared) -> schemas.Redelivered:
    """Those made in a range of time, each with its `webhook-id` as before. No model is called."""
    wanted = await read_model(request, Redelivery)
    if (tenant := wanted.tenant or caller.tenant) is None:
        raise Invalid(FieldError("tenant", "is required with an admin key"))
    if caller.tenant not in (None, tenant):
        raise Forbidden("tenant: is not this key's")
    await read_tenant(context.spool.db, tenant)
    return schemas.Redelivered(
        tenant=tenant, count=await redeliver_many(context.spool, tenant, wanted), dry_run=wanted.dry_run
    )
