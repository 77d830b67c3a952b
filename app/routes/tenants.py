"""Tenants and their keys."""

from collections.abc import AsyncIterator
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Path, Query, Request

from app import schemas
from app.auth import AnyCaller, require_admin
from app.bodies import documented_body, read_model
from app.context import Shared
from app.problems import documented
from llmspool.settings.values import NAME_PATTERN
from llmspool.tenants import keys, manage
from llmspool.tenants.keys import IssuedKey, Key, NewKey
from llmspool.tenants.manage import SigningSecret
from llmspool.tenants.tenant import Limits, NewTenant, Tenant

DAY = 86_400

TenantName = Annotated[str, Path(pattern=NAME_PATTERN, examples=["default"])]
Overlap = Annotated[int, Query(ge=0, le=90 * DAY, description="How long the old one goes on working.")]


async def _then_refresh(context: Shared) -> AsyncIterator[None]:
    """So that this process acts on a change by the time it answers. The others follow on a signal."""
    yield
    await context.directory.refresh()


_CHANGES = [Depends(_then_refresh, scope="function")]

own_router = APIRouter(tags=["Tenants"], responses=documented(401, 503))
router = APIRouter(
    prefix="/admin", tags=["Tenants"], dependencies=[Depends(require_admin)], responses=documented(401, 403, 422, 503)
)


@own_router.get("/tenant", summary="Get your own tenant")
async def get_own_tenant(caller: AnyCaller, context: Shared) -> Tenant:
    """Its limits, and how many of its tasks are unfinished."""
    return await manage.read_tenant(context.spool.db, caller.submits_as.name)


@router.get("/tenants", summary="List tenants")
async def list_tenants(context: Shared) -> schemas.Tenants:
    """By name."""
    return schemas.Tenants(data=await manage.list_tenants(context.spool.db))


@router.post(
    "/tenants",
    summary="Create a tenant",
    status_code=201,
    responses=documented(400, 409, 413),
    openapi_extra=documented_body(NewTenant),
)
async def create_tenant(request: Request, context: Shared) -> Tenant:
    """It gets a webhook secret of its own, and no key yet."""
    return await manage.create_tenant(context.spool, await read_model(request, NewTenant))


@router.get("/tenants/{name}", summary="Get a tenant", responses=documented(404))
async def get_tenant(name: TenantName, context: Shared) -> Tenant:
    """Its limits, and how many of its tasks are unfinished."""
    return await manage.read_tenant(context.spool.db, name)


@router.patch(
    "/tenants/{name}",
    summary="Change a tenant's limits",
    dependencies=_CHANGES,
    responses=documented(400, 404, 413),
    openapi_extra=documented_body(Limits),
)
async def change_tenant(name: TenantName, request: Request, context: Shared) -> Tenant:
    """Fields left out stay as they are. Queued tasks for a model that is taken away fail without a call."""
    return await manage.change_limits(context.spool, name, await read_model(request, Limits))


@router.get("/tenants/{name}/webhook-secret", summary="Get a tenant's webhook secret", responses=documented(404))
async def get_webhook_secret(name: TenantName, context: Shared) -> SigningSecret:
    """For the tenant's receivers to verify with."""
    return await manage.read_webhook_secret(context.spool.db, name)


@router.post("/tenants/{name}/webhook-secret/rotate", summary="Rotate a webhook secret", responses=documented(404))
async def rotate_webhook_secret(name: TenantName, context: Shared, overlap_seconds: Overlap = DAY) -> SigningSecret:
    """During the overlap, each event carries a signature by the old secret and one by the new."""
    return await manage.rotate_webhook_secret(context.spool.db, name, overlap_seconds)


@router.get("/keys", summary="List keys")
async def list_keys(context: Shared, tenant: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None) -> schemas.Keys:
    """Revoked ones too, oldest first. The keys themselves are not stored."""
    return schemas.Keys(data=await keys.list_keys(context.spool.db, tenant))


@router.post(
    "/keys",
    summary="Issue a key",
    status_code=201,
    dependencies=_CHANGES,
    responses=documented(400, 404, 413),
    openapi_extra=documented_body(NewKey),
)
async def issue_key(request: Request, context: Shared) -> IssuedKey:
    """The answer is the only place where the key ever appears."""
    return await keys.issue_key(context.spool.db, await read_model(request, NewKey))


@router.post(
    "/keys/{id}/rotate", summary="Rotate a key", status_code=201, dependencies=_CHANGES, responses=documented(404, 409)
)
async def rotate_key(id: UUID, context: Shared, overlap_seconds: Overlap = DAY) -> IssuedKey:
    """Issues a successor with the same owner and label. The old key expires after the overlap."""
    return await keys.rotate_key(context.spool.db, id, overlap_seconds)


@router.delete("/keys/{id}", summary="Revoke a key", dependencies=_CHANGES, responses=documented(404))
async def revoke_key(id: UUID, context: Shared) -> Key:
    """For good, and within two seconds in every API process. The tenant's tasks run on."""
    return await keys.revoke_key(context.spool.db, id)
