"""A tenant and its limits."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from llmspool.settings.limits import RateLimits, SpendingCap
from llmspool.settings.values import Name, TopicName

Place = Annotated[str, Field(max_length=500, pattern=r"^[A-Za-z0-9._-]{3,255}(/[^/\x00-\x1f]+)*/?$")]
Names = Annotated[list[Name], Field(max_length=1000)]


class Limits(SpendingCap):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"max_unfinished": 50_000}]})

    max_unfinished: int | None = Field(
        None, ge=0, le=10**12, description="Queued and running tasks. Null means LLMSPOOL_MAX_UNFINISHED."
    )
    models: Names | None = Field(None, description="The models that it may use. Null means all.")
    lanes: Names | None = Field(None, description="The lanes that it may use. Null means all.")
    callback_topics: list[TopicName] = Field([], max_length=1000, description="Where its results may be sent.")
    buckets: list[Place] = Field([], max_length=1000, description="What it may refer to: `BUCKET` or `BUCKET/FOLDER`.")
    model_limits: dict[Name, RateLimits] = Field({}, description="Its own limits on a model, within the model's.")

    def may_use_model(self, model: str) -> bool:
        return self.models is None or model in self.models

    def may_use_lane(self, lane: str) -> bool:
        return self.lanes is None or lane in self.lanes


class NewTenant(Limits):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "support", "models": ["default"]}]})

    name: Name


class Tenant(NewTenant):
    model_config = ConfigDict(json_schema_extra=None)

    created_at: datetime
    unfinished: int = Field(description="Its tasks that are queued or running.", examples=[120])


SELECT_TENANTS = """
    SELECT spending_cap, spending_period, max_unfinished, models, lanes, callback_topics, buckets, model_limits, name,
        created_at, (SELECT coalesce(sum(count), 0)::bigint FROM llmspool.unfinished_counts WHERE tenant = name)
    FROM llmspool.tenants
"""


def tenant_from(row: tuple[Any, ...]) -> Tenant:
    return Tenant(**dict(zip(Tenant.model_fields, row, strict=True)))
