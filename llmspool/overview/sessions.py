"""The console's sessions. Each is a secret that stands in for a key, and of which only the hash is stored."""

from llmspool.db.database import Database
from llmspool.db.signals import Signal
from llmspool.refusals import Unauthenticated
from llmspool.tenants.directory import CREDENTIALS
from llmspool.tenants.secrets import hash_secret

SESSION_SECONDS = 12 * 3600
MOST_FOR_A_KEY = 100  # Every API process holds them all.


async def open_session(db: Database, key: str, secret: str) -> None:
    """Takes a key only, so that no session can prolong itself. Past the limit, the key's oldest sessions end."""
    async with db.transaction() as tx:
        opened = await tx.fetch(
            f"""
            INSERT INTO llmspool.console_sessions
            SELECT %(session)s, id, now() + interval '{SESSION_SECONDS} seconds' FROM llmspool.api_keys
            WHERE hash = %(key)s RETURNING key_id
            """,
            {"key": hash_secret(key), "session": hash_secret(secret)},
        )
        if not opened:
            raise Unauthenticated("Sign in with a key.")
        await tx.execute(
            f"""
            DELETE FROM llmspool.console_sessions WHERE expires_at < now() OR hash IN (
                SELECT hash FROM llmspool.console_sessions WHERE key_id = %(id)s
                ORDER BY expires_at DESC OFFSET {MOST_FOR_A_KEY}
            )
            """,
            {"id": opened[0][0]},
        )
        tx.signal(Signal.TENANTS_CHANGED)


async def is_open(db: Database, secret: str) -> bool:
    return bool(await db.fetch(f"SELECT 1 FROM ({CREDENTIALS}) AS known WHERE hash = %(hash)s", _named(secret)))


async def close_session(db: Database, secret: str) -> None:
    async with db.transaction() as tx:
        await tx.execute("DELETE FROM llmspool.console_sessions WHERE hash = %(hash)s", _named(secret))
        tx.signal(Signal.TENANTS_CHANGED)


def _named(secret: str) -> dict[str, bytes]:
    return {"hash": hash_secret(secret)}
