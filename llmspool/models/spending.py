"""The calls in progress on a model, and what is left under the spending caps."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from llmspool.db.database import Transaction, records
from llmspool.models.allowance import Funds
from llmspool.settings import ModelSettings
from llmspool.settings.limits import SpendingCap
from llmspool.tenants.tenant import Tenant


class Load(NamedTuple):
    running: Counter[str]  # By tenant.
    model_funds: Funds | None
    tenant_funds: dict[str, Funds]


def period_of(cap: SpendingCap, now: float) -> tuple[date, float]:
    """Its first day, and when it ends."""
    today = datetime.fromtimestamp(now, UTC).date()
    first = today if cap.spending_period == "day" else today.replace(day=1)
    following = today + timedelta(1) if cap.spending_period == "day" else (first + timedelta(31)).replace(day=1)
    return first, datetime.combine(following, time(), UTC).timestamp()


async def read_load(
    tx: Transaction, name: str, model: ModelSettings, tenants: Mapping[str, Tenant], now: float
) -> Load:
    """Counted from the running tasks themselves, so a dead worker's share frees itself with its leases."""
    owners: list[tuple[str | None, SpendingCap]] = [(None, model), *tenants.items()]
    caps = {owner: cap for owner, cap in owners if cap.spending_cap is not None and model.input_price is not None}
    if not (caps or tenants or model.concurrency):
        return Load(Counter(), None, {})
    await tx.avoid_bitmap_scans()
    # One statement: a call that ends moves from the reserved to the spent, and must be seen in one of them.
    [(running, spending)] = await tx.fetch(
        """
        WITH running AS MATERIALIZED (
            SELECT tenant, called_model, count(*), coalesce(sum(reserved_cost), 0) AS reserved
            FROM llmspool.tasks WHERE status = 'running' GROUP BY 1, 2
        )
        SELECT (SELECT json_object_agg(tenant, count) FROM running WHERE called_model = %(model)s), (
            SELECT json_agg(json_build_array(owner, coalesce(spent, 0), coalesce(reserved, 0)))
            FROM json_to_recordset(%(caps)s) AS caps (owner text, since date), LATERAL (
                SELECT sum(cost + possibly_billed_cost) AS spent FROM (
                    SELECT * FROM llmspool.usage WHERE tenant = owner AND day >= since
                    UNION ALL SELECT * FROM llmspool.usage WHERE owner IS NULL AND model = %(model)s AND day >= since
                ) AS used
            ) AS spent, LATERAL (
                SELECT sum(reserved) AS reserved FROM running
                WHERE coalesce(tenant = owner, called_model = %(model)s)
            ) AS reserved
        )
        """,
        {"model": name, "caps": records({"owner": who, "since": period_of(cap, now)[0]} for who, cap in caps.items())},
    )
    funds = {
        owner: Funds(caps[owner].spending_cap or 0, spent, reserved, period_of(caps[owner], now)[1])
        for owner, spent, reserved in spending or ()
    }
    return Load(Counter(running or {}), funds.pop(None, None), funds)
