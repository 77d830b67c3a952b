"""How many unfinished tasks each tenant has, and whether there is room for more.

Counting rows would cost more than storing them, and every transaction would queue for one counter. So each
database backend adds to a row of its own, and a tenant's load is their sum.
"""

from collections.abc import Iterable

from llmspool.db.database import Database, Transaction
from llmspool.refusals import Overloaded
from llmspool.settings import Settings
from llmspool.tenants.tenant import SELECT_TENANTS, Tenant, tenant_from

# More than all API processes together accept between two readings of the load.
SAFE_ROOM = 200_000


def count_change(tasks: str, sign: int) -> str:
    """A statement, or part of one, that counts `tasks` in or out. They must have a `tenant` column."""
    return f"""
        INSERT INTO llmspool.unfinished_counts AS counted (tenant, backend, count)
        SELECT tenant, pg_backend_pid(), {sign} * count(*) FROM {tasks} GROUP BY tenant
        ON CONFLICT (tenant, backend) DO UPDATE SET count = counted.count + excluded.count
    """


def room_of(tenant: Tenant, settings: Settings) -> int:
    cap = settings.max_unfinished if tenant.max_unfinished is None else tenant.max_unfinished
    return cap - tenant.unfinished


async def lock_tenants(tx: Transaction, names: Iterable[str]) -> dict[str, Tenant]:
    """Reads them afresh. Until `tx` ends, nobody else who asks this way can take their room."""
    named = {"names": list(names)}
    await tx.execute("SELECT FROM llmspool.tenants WHERE name = ANY (%(names)s) ORDER BY name FOR NO KEY UPDATE", named)
    # A second statement, to see what the last holder of the lock added.
    rows = await tx.fetch(f"{SELECT_TENANTS} WHERE name = ANY (%(names)s)", named)
    return {tenant.name: tenant for tenant in map(tenant_from, rows)}


def overloaded(room: int) -> Overloaded:
    return Overloaded(f"This would pass the tenant's cap on unfinished tasks: there is room for {max(room, 0):,}.")


async def fold_counts(db: Database) -> None:
    """Keeps the rows few, as backends come and go."""
    async with db.transaction() as tx:
        await tx.execute(
            """
            WITH folded AS (
                DELETE FROM llmspool.unfinished_counts WHERE (tenant, backend) IN (
                    SELECT tenant, backend FROM llmspool.unfinished_counts
                    WHERE backend <> 0 AND backend NOT IN (SELECT pid FROM pg_stat_activity) FOR UPDATE SKIP LOCKED
                )
                RETURNING tenant, count
            )
            INSERT INTO llmspool.unfinished_counts AS counted (tenant, backend, count)
            SELECT tenant, 0, sum(count) FROM folded GROUP BY tenant ORDER BY tenant
            ON CONFLICT (tenant, backend) DO UPDATE SET count = counted.count + excluded.count
            """
        )
