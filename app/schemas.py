"""The shapes of the answers, for the OpenAPI document. Tests hold the real answers against them."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from llmspool.deliveries.history import Delivery
from llmspool.jobs.attempt_history import Attempt, Error, KafkaPosition, Usage
from llmspool.models.overview import ModelOverview
from llmspool.models.usage import UsageRow
from llmspool.tenants.keys import Key
from llmspool.tenants.tenant import Tenant

EXAMPLE_TASK: dict[str, Any] = {
    "id": "019b7d2e-5f3a-7b21-8c4d-2e9f6a1b0c57",
    "status": "succeeded",
    "model": "default",
    "lane": "default",
    "run": 1,
    "attempts": 1,
    "created_at": "2027-01-02T09:30:00.104211Z",
    "started_at": "2027-01-02T09:30:00.112870Z",
    "finished_at": "2027-01-02T09:30:01.530482Z",
    "external_id": "order-1207",
    "metadata": {"source": "checkout"},
    "result": {
        "text": "The Yangtze, the Ganges and the Mekong.",
        "json": None,
        "finish_reason": "stop",
        "model": "deepseek-chat",
        "usage": {"input_tokens": 16, "output_tokens": 12},
        "cost": None,
    },
    "error": None,
    "waiting": None,
    "tenant": "default",
    "dismissed_at": None,
    "origin": None,
    "ordering_key": None,
    "thread_id": None,
}


class Result(BaseModel):
    text: str | None
    parsed: Any = Field(alias="json")
    finish_reason: str | None = Field(description="As the provider gave it; `length` means cut short.")
    model: str = Field(description="The provider's name for the model that answered.")
    usage: Usage
    cost: float | None
    tool_calls: Any = Field(None, description="Present when the model called tools.")
    refusal: Any = Field(None, description="Present when the model declined.")
    truncated: bool = Field(False, description="Present when the answer was cut short.")


class Waiting(BaseModel):
    reason: str = Field(
        description="An open set: not_before, retry, ordering, capacity, rate_limit, provider_outage, provider_auth, "
        "provider_quota, spending_cap, paused, object_store, unknown_model, upgrade.",
        examples=["retry"],
    )
    until: datetime | None


class Task(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_TASK]})

    id: UUID
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    model: str | None = Field(description="The configured model. Null only for an unreadable message.")
    lane: str
    run: int = Field(description="Rises with each requeue.")
    attempts: int = Field(description="Calls made in this run, those that spent no attempt included.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    external_id: str | None
    metadata: dict[str, Any]
    result: Result | None
    error: Error | None
    waiting: Waiting | None
    tenant: str
    dismissed_at: datetime | None
    origin: KafkaPosition | None = Field(description="For a task that came by Kafka, where it was read.")
    ordering_key: str | None
    thread_id: str | None


class Tasks(BaseModel):
    tasks: list[Task]


class TaskPage(BaseModel):
    data: list[Task]
    next: str | None = Field(description="Pass it as `cursor` for the next page; null on the last.")


class Attempts(BaseModel):
    data: list[Attempt]


class Deliveries(BaseModel):
    data: list[Delivery]


class Tenants(BaseModel):
    data: list[Tenant]


class Models(BaseModel):
    data: list[ModelOverview]


class UsageReport(BaseModel):
    data: list[UsageRow]
    currency: str = Field(examples=["USD"])


class Keys(BaseModel):
    data: list[Key]


class Redelivered(BaseModel):
    tenant: str = Field(examples=["default"])
    count: int = Field(examples=[42])
    dry_run: bool
