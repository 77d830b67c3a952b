"""Limits that a model or a tenant can have, and lanes."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from llmspool.settings.values import Seconds, TopicName

Count = Annotated[int, Field(ge=1, le=10**12)]


class RateLimits(BaseModel):
    """They hold across all workers."""

    model_config = ConfigDict(extra="forbid")

    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    concurrency: Count | None = Field(None, description="Calls at once.")


class SpendingCap(BaseModel):
    spending_cap: float | None = Field(None, ge=0, le=10**12, description="In LLMSPOOL_CURRENCY, for each period.")
    spending_period: Literal["day", "month"] = Field("month", description="By the UTC calendar.")


class LaneSettings(BaseModel):
    """What it leaves out of the retry policy is as for the whole service."""

    model_config = ConfigDict(extra="forbid")

    share: int = Field(1, ge=1, le=1000)
    max_attempts: int | None = Field(None, ge=1, le=100)
    retry_base_seconds: Seconds | None = None
    retry_max_seconds: Seconds | None = None
    # For all models together, where topics are scarce.
    topic: TopicName | None = None
    retry_topic: TopicName | None = None
