"""Creating and changing tenants."""

import json
from datetime import datetime

from pydantic import BaseModel, Field

from llmspool.db.database import Database, Transaction
from llmspool.db.signals import Signal
from llmspool.refusals import Conflict, FieldError, Invalid, NotFound
from llmspool.spool import Spool
from llmspool.tenants.names import SYSTEM_TENANT
from llmspool.tenants.secrets import new_webhook_secret
from llmspool.tenants.tenant import SELECT_TENANTS, Limits, NewTenant, Tenant, tenant_from


class SigningSecret(BaseModel):
    secret: str = Field(examples=["whsec_…"])
    previous_expires_at: datetime | None = Field(description="Until then, the secret before it signs too.")


async def list_tenants(db: Database) -> list[Tenant]:
    rows = await db.fetch(f"{SELECT_TENANTS} WHERE name <> '{SYSTEM_TENANT}' ORDER BY name")
    return list(map(tenant_from, rows))


async def read_tenant(source: Database | Transaction, name: str) -> Tenant:
    rows = await source.fetch(f"{SELECT_TENANTS} WHERE name = %(name)s AND name <> '{SYSTEM_TENANT}'", {"name": name})
    if not rows:
        raise NotFound(f"There is no tenant called {name}.")
    return tenant_from(rows[0])


async def create_tenant(spool: Spool, new: NewTenant) -> Tenant:
    async with spool.db.transaction() as tx:
        if not await insert_tenant(tx, new.name):
            raise Conflict(f"The name {new.name} is taken.")
        return await _set_limits(spool, tx, new.name, new)


async def insert_tenant(tx: Transaction, name: str) -> bool:
    added = await tx.execute(
        "INSERT INTO llmspool.tenants (name, webhook_secret) VALUES (%(name)s, %(secret)s) ON CONFLICT DO NOTHING",
        {"name": name, "secret": new_webhook_secret()},
    )
    return added == 1


async def change_limits(spool: Spool, name: str, limits: Limits) -> Tenant:
    """Only the fields that were given change."""
    async with spool.db.transaction() as tx:
        return await _set_limits(spool, tx, name, limits)


async def _set_limits(spool: Spool, tx: Transaction, name: str, limits: Limits) -> Tenant:
    for field in ("models", "lanes", "model_limits"):
        known = spool.settings.lanes if field == "lanes" else spool.settings.models
        if unknown := [each for each in getattr(limits, field) or () if each not in known]:
            raise Invalid(FieldError(field, f"{unknown[0]} is not configured; choose from: {', '.join(known)}"))
    if internal := sorted(spool.topics.internal.intersection(limits.callback_topics)):
        raise Invalid(FieldError("callback_topics", f"{internal[0]} is one of llmspool's own topics"))
    if given := limits.model_dump(include=limits.model_fields_set & Limits.model_fields.keys()):
        if "model_limits" in given:
            given["model_limits"] = json.dumps(given["model_limits"])
        changes = ", ".join(f"{field} = %({field})s" for field in given)
        await tx.execute(f"UPDATE llmspool.tenants SET {changes} WHERE name = %(name)s", given | {"name": name})
    tx.signal(Signal.TENANTS_CHANGED)
    return await read_tenant(tx, name)


async def read_webhook_secret(source: Database | Transaction, name: str) -> SigningSecret:
    await read_tenant(source, name)
    [(secret, until)] = await source.fetch(
        """
        SELECT webhook_secret, CASE WHEN previous_secret_expires_at > now() THEN previous_secret_expires_at END
        FROM llmspool.tenants WHERE name = %(name)s
        """,
        {"name": name},
    )
    return SigningSecret(secret=secret, previous_expires_at=until)


async def rotate_webhook_secret(db: Database, name: str, overlap_seconds: int) -> SigningSecret:
    """During the overlap each event carries both signatures, so receivers can change over at their own pace."""
    async with db.transaction() as tx:
        await tx.execute(
            """
            UPDATE llmspool.tenants SET webhook_secret = %(secret)s, previous_secret = webhook_secret,
                previous_secret_expires_at = now() + %(overlap)s * interval '1 second'
            WHERE name = %(name)s
            """,
            {"name": name, "secret": new_webhook_secret(), "overlap": overlap_seconds},
        )
        return await read_webhook_secret(tx, name)
