"""Each API process's copy of who holds which key, so that checking one costs no query."""

from typing import NamedTuple

from llmspool.db.database import Database
from llmspool.runtime.loops import Loop
from llmspool.tenants.secrets import hash_secret

REFRESH_SECONDS = 2


class Caller(NamedTuple):
    tenant: str | None  # None for an admin.


class Directory:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._callers: dict[bytes, Caller] = {}
        self.refresher = Loop("refresh keys", self.refresh, interval=REFRESH_SECONDS)

    def identify(self, key: str) -> Caller | None:
        return self._callers.get(hash_secret(key))

    def __bool__(self) -> bool:
        return bool(self._callers)

    async def refresh(self) -> None:
        rows = await self._db.fetch(
            "SELECT hash, tenant FROM llmspool.api_keys WHERE expires_at IS NULL OR expires_at > now()"
        )
        self._callers = {key_hash: Caller(tenant) for key_hash, tenant in rows}
