"""Dead letters, grouped by what they have in common."""

from datetime import datetime

from pydantic import BaseModel, Field

from llmspool.db.database import Database

MOST_CAUSES = 200
_DEAD = "llmspool.tasks WHERE status = 'failed' AND dismissed_at IS NULL"
# Worded so that only the index by cause can serve it. There, a null model comes last.
_EXAMPLE = f"""(
    SELECT error_message FROM {_DEAD} AND (tenant, error_type) = (causes.tenant, causes.error_type) AND {{}}
    ORDER BY model DESC, id DESC LIMIT 1
)"""


class Cause(BaseModel):
    error_type: str = Field(examples=["context_length"])
    model: str | None = Field(description="Null for unreadable messages.", examples=["default"])
    tenant: str = Field(examples=["default"])
    count: int = Field(examples=[42])
    first_failed_at: datetime
    last_failed_at: datetime
    example: str | None = Field(description="The error of the newest.", examples=["HTTP 400: Too long."])


class Causes(BaseModel):
    at: datetime = Field(description="Pass it as `failed_before` to act on these dead letters, and no later ones.")
    total: int = Field(description="Of dead letters, in these groups or not.", examples=[42])
    data: list[Cause] = Field(description=f"The {MOST_CAUSES} largest groups, largest first.")


async def read_causes(db: Database, tenant: str | None) -> Causes:
    """Tenant by tenant, so that it counts from the index alone. It visits one task of each group."""
    async with db.transaction() as tx:
        [(now,)] = await tx.fetch("SELECT now()")
        rows = await tx.fetch(
            f"""
            SELECT causes.*, CASE WHEN model IS NULL THEN {_EXAMPLE.format("true")}
                ELSE {_EXAMPLE.format("model <= causes.model")} END
            FROM (
                SELECT sum(count) OVER ()::bigint, error_type, model, name AS tenant, count, min, max
                FROM llmspool.tenants, LATERAL (
                    SELECT error_type, model, count(*), min(finished_at), max(finished_at)
                    FROM {_DEAD} AND tenant = name GROUP BY error_type, model
                ) AS of_tenant
                WHERE name = coalesce(%(tenant)s, name) ORDER BY count DESC, 2, 3, 4 LIMIT {MOST_CAUSES}
            ) AS causes ORDER BY count DESC, 2, 3, 4
            """,
            {"tenant": tenant},
        )
    causes = [Cause(**dict(zip(Cause.model_fields, row[1:], strict=True))) for row in rows]
    return Causes(at=now, total=rows[0][0] if rows else 0, data=causes)
