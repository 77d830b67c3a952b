"""How many unfinished tasks each tenant has, and whether there is room for more."""

from collections.abc import Iterable

from llmspool.db.database import Transaction
from llmspool.db.tallies import Tally
from llmspool.refusals import Overloaded
from llmspool.settings import Settings
from llmspool.tenants.tenant import SELECT_TENANTS, Tenant, tenant_from

# More than all API processes together accept between two readings of the load.
SAFE_ROOM = 200_000


UNFINISHED = Tally("llmspool.unfinished_counts", ("tenant",), ("count",))


def count_change(tasks: str, sign: int) -> str:
    """A statement, or part of one, that counts `tasks` in or out. They must have a `tenant` column."""
    return UNFINISHED.add(f"SELECT tenant, {sign} * count(*) FROM {tasks} GROUP BY tenant")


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
