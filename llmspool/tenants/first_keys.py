"""Applies the keys and the signing secret given in the settings."""

from uuid_utils import uuid7

from llmspool.db.database import Database, Transaction
from llmspool.db.signals import Signal
from llmspool.settings import Settings
from llmspool.tenants.manage import insert_tenant
from llmspool.tenants.names import DEFAULT_TENANT, SYSTEM_TENANT
from llmspool.tenants.secrets import hash_secret


async def apply_first_keys(db: Database, settings: Settings) -> None:
    """Each value is applied once, so that a restart undoes no revocation or rotation."""
    async with db.transaction() as tx:
        for name in (DEFAULT_TENANT, SYSTEM_TENANT):
            await insert_tenant(tx, name)
        if settings.webhook_secret:
            secret = settings.webhook_secret.get_secret_value()
            await tx.execute(
                """
                UPDATE llmspool.tenants SET webhook_secret = %(secret)s, configured_secret_hash = %(hash)s
                WHERE name = %(name)s AND configured_secret_hash IS DISTINCT FROM %(hash)s
                """,
                {"name": DEFAULT_TENANT, "secret": secret, "hash": hash_secret(secret)},
            )
        if settings.api_key:
            await _apply_key(tx, DEFAULT_TENANT, "LLMSPOOL_API_KEY", settings.api_key.get_secret_value())
        if settings.admin_key:
            await _apply_key(tx, None, "LLMSPOOL_ADMIN_KEY", settings.admin_key.get_secret_value())
        tx.signal(Signal.TENANTS_CHANGED)


async def _apply_key(tx: Transaction, tenant: str | None, variable: str, key: str) -> None:
    """A new value revokes the one that the variable held before."""
    await tx.execute(
        """
        WITH added AS (
            INSERT INTO llmspool.api_keys (id, hash, tenant, label, from_settings)
            VALUES (%(id)s, %(hash)s, %(tenant)s, %(variable)s, true) ON CONFLICT DO NOTHING RETURNING id
        )
        UPDATE llmspool.api_keys SET expires_at = least(expires_at, now())
        WHERE from_settings AND tenant IS NOT DISTINCT FROM %(tenant)s AND EXISTS (SELECT FROM added)
        """,
        {"id": str(uuid7()), "hash": hash_secret(key), "tenant": tenant, "variable": variable},
    )
