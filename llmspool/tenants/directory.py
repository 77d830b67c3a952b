"""Each API process's copy of the keys and tenants, so that checking a request costs no query."""

import asyncio
from typing import NamedTuple

from llmspool.db.database import Database
from llmspool.runtime.loops import Loop
from llmspool.tenants.names import DEFAULT_TENANT
from llmspool.tenants.secrets import hash_secret
from llmspool.tenants.tenant import SELECT_TENANTS, Tenant, tenant_from

REFRESH_SECONDS = 2
# A console session stands in for its key, while both last.
CREDENTIALS = """
    SELECT hash, tenant FROM llmspool.api_keys WHERE expires_at IS NULL OR expires_at > now()
    UNION ALL
    SELECT session.hash, tenant FROM llmspool.console_sessions AS session JOIN llmspool.api_keys AS key ON id = key_id
    WHERE least(session.expires_at, key.expires_at) > now()
"""


class Caller(NamedTuple):
    tenant: str | None  # Whose tasks it sees: None for an admin, who sees all.
    submits_as: Tenant


class Directory:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._callers: dict[bytes, Caller] = {}
        self._refreshing = asyncio.Lock()  # Or an older reading could replace a newer one.
        self.refresher = Loop("refresh keys", self.refresh, interval=REFRESH_SECONDS, vital=True)

    def identify(self, key: str) -> Caller | None:
        return self._callers.get(hash_secret(key))

    def __bool__(self) -> bool:
        return bool(self._callers)

    async def refresh(self) -> None:
        async with self._refreshing:
            keys = await self._db.fetch(CREDENTIALS)
            tenants = {each.name: each for each in map(tenant_from, await self._db.fetch(SELECT_TENANTS))}
            self._callers = {key_hash: Caller(name, tenants[name or DEFAULT_TENANT]) for key_hash, name in keys}
