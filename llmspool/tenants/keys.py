"""Issuing, rotating and revoking keys. Only a key's hash is stored."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, model_validator
from uuid_utils import uuid7

from llmspool.db.database import Database, Transaction
from llmspool.db.signals import Signal
from llmspool.refusals import Conflict, NotFound
from llmspool.settings.values import Name
from llmspool.tasks.submission import Label
from llmspool.tenants.manage import read_tenant
from llmspool.tenants.secrets import hash_secret, new_api_key

_COLUMNS = "id, tenant, tenant IS NULL, label, created_at, expires_at, coalesce(expires_at > now(), true)"


class NewKey(BaseModel):
    """Give `tenant`, or `admin`."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"tenant": "default", "label": "ci"}]})

    tenant: Name | None = None
    admin: bool = Field(False, strict=True)
    label: Label | None = Field(None, description="To tell keys apart.")

    @model_validator(mode="after")
    def _check_one_owner(self) -> Self:
        if self.admin == (self.tenant is not None):
            raise ValueError("give either tenant or admin")
        return self


class Key(BaseModel):
    id: str = Field(examples=["019b7d2e-8a10-7c33-9d41-5be2a07c11f4"])
    tenant: str | None = Field(examples=["support"])
    admin: bool = Field(examples=[False])
    label: str | None = Field(examples=["ci"])
    created_at: datetime
    expires_at: datetime | None
    active: bool


class IssuedKey(Key):
    key: str = Field(description="Shown this once.", examples=["lsk_…"])


async def list_keys(db: Database, tenant: str | None) -> list[Key]:
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM llmspool.api_keys WHERE %(tenant)s::text IS NULL OR tenant = %(tenant)s ORDER BY id",
        {"tenant": tenant},
    )
    return list(map(_key_from, rows))


async def issue_key(db: Database, new: NewKey) -> IssuedKey:
    async with db.transaction() as tx:
        if new.tenant:
            await read_tenant(tx, new.tenant)
        return await _issue(tx, new.tenant, new.label)


async def rotate_key(db: Database, key_id: UUID, overlap_seconds: int) -> IssuedKey:
    """Issues a successor. The old key works on for the overlap."""
    async with db.transaction() as tx:
        active = "SELECT FROM llmspool.api_keys WHERE id = %(id)s AND coalesce(expires_at > now(), true) FOR UPDATE"
        was_active = await tx.execute(active, {"id": key_id})
        old = await _expire(tx, key_id, overlap_seconds)
        if not was_active:
            raise Conflict("The key is revoked. Issue a new one instead.")
        return await _issue(tx, old.tenant, old.label)


async def revoke_key(db: Database, key_id: UUID) -> Key:
    async with db.transaction() as tx:
        return await _expire(tx, key_id, 0)


async def _issue(tx: Transaction, tenant: str | None, label: str | None) -> IssuedKey:
    secret = new_api_key()
    [row] = await tx.fetch(
        f"""
        INSERT INTO llmspool.api_keys (id, hash, tenant, label) VALUES (%(id)s, %(hash)s, %(tenant)s, %(label)s)
        RETURNING {_COLUMNS}
        """,
        {"id": str(uuid7()), "hash": hash_secret(secret), "tenant": tenant, "label": label},
    )
    tx.signal(Signal.TENANTS_CHANGED)
    return IssuedKey(**dict(_key_from(row)), key=secret)


async def _expire(tx: Transaction, key_id: UUID, seconds: int) -> Key:
    rows = await tx.fetch(
        f"""
        UPDATE llmspool.api_keys SET expires_at = least(expires_at, now() + %(seconds)s * interval '1 second')
        WHERE id = %(id)s RETURNING {_COLUMNS}
        """,
        {"id": key_id, "seconds": seconds},
    )
    if not rows:
        raise NotFound("There is no such key.")
    tx.signal(Signal.TENANTS_CHANGED)
    return _key_from(rows[0])


def _key_from(row: tuple[Any, ...]) -> Key:
    return Key(**dict(zip(Key.model_fields, row, strict=True)))
