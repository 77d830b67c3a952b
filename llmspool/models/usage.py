"""Calls, tokens and cost, by tenant, model and day. It outlives the tasks."""

from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel, ConfigDict, Field

from llmspool.db.database import Database
from llmspool.db.tallies import Tally
from llmspool.settings.values import Name
from llmspool.tenants.names import SYSTEM_TENANT

USAGE = Tally(
    "llmspool.usage",
    ("tenant", "day", "model"),
    ("calls", "input_tokens", "output_tokens", "cost", "possibly_billed_calls", "possibly_billed_cost"),
)


def add_attempts(attempts: str) -> str:
    """A statement, or part of one. `attempts` has their columns, and a `sign` of 1 to add or -1 to take back."""
    return USAGE.add(f"""
        SELECT tenant, (started_at AT TIME ZONE 'UTC')::date, model, sum(sign),
            sum(sign * coalesce(input_tokens, 0)::bigint), sum(sign * coalesce(output_tokens, 0)::bigint),
            sum(sign * coalesce(cost, 0)), sum(sign * possibly_billed::int), sum(sign * coalesce(possible_cost, 0))
        FROM {attempts} WHERE model IS NOT NULL GROUP BY 1, 2, 3
    """)


async def record_probe(db: Database, model: str, input_tokens: int, output_tokens: int, cost: float) -> None:
    row = "SELECT %(tenant)s, (now() AT TIME ZONE 'UTC')::date, %(model)s, 1, %(in)s, %(out)s, %(cost)s::float8, 0, 0"
    async with db.single_statement() as tx:
        await tx.execute(
            USAGE.add(row),
            {"tenant": SYSTEM_TENANT, "model": model, "in": input_tokens, "out": output_tokens, "cost": cost},
        )


class UsageFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tenant: Name | None = None
    model: Name | None = None
    since: date | None = Field(None, description="The first day, in UTC. By default, 30 days ago.")
    until: date | None = Field(None, description="The last day.")


class UsageRow(BaseModel):
    tenant: str = Field(description="Probes of a model's health count under `system`.", examples=["default"])
    day: date
    model: str = Field(description="The configured model that was called.", examples=["default"])
    calls: int = Field(examples=[1200])
    input_tokens: int = Field(examples=[19_200])
    output_tokens: int = Field(examples=[48_000])
    cost: float = Field(description="0 for a model with no prices.", examples=[0.058])
    possibly_billed_calls: int = Field(description="Those that may have been billed with no answer.", examples=[2])
    possibly_billed_cost: float = Field(
        description="The most that those cost, and answers that stated no usage.", examples=[0.002]
    )


async def read_usage(db: Database, viewer: str | None, wanted: UsageFilter) -> list[UsageRow]:
    since = wanted.since or datetime.now(UTC).date() - timedelta(30)
    rows = await db.fetch(
        f"""
        SELECT tenant, day, model, {", ".join(f"round(sum({each})::numeric, 9)" for each in USAGE.amounts)}
        FROM llmspool.usage
        WHERE tenant = coalesce(%(viewer)s, tenant) AND tenant = coalesce(%(tenant)s, tenant)
            AND model = coalesce(%(model)s, model) AND day >= %(since)s AND day <= coalesce(%(until)s, day)
        GROUP BY 1, 2, 3 ORDER BY day, tenant, model
        """,
        dict(wanted) | {"viewer": viewer, "since": since},
    )
    return [UsageRow(**dict(zip(UsageRow.model_fields, row, strict=True))) for row in rows]
