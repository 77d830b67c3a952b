"""Every setting, with its default. docs/settings.md describes them."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from llmspool.settings.batches import BatchSettings
from llmspool.settings.content import ContentSettings
from llmspool.settings.diagnosis import DiagnosisSettings
from llmspool.settings.limits import LaneSettings
from llmspool.settings.models import ModelSettings
from llmspool.settings.monitoring import MonitoringSettings
from llmspool.settings.pipelines import SUBMIT, PipelineSettings, PromptSettings
from llmspool.settings.values import (
    ApiKey,
    BaseUrl,
    DatabaseUrl,
    HostsAndNetworks,
    Name,
    ProviderKey,
    Seconds,
    SettingError,
    TopicName,
    WebhookSecret,
)

STANDARD_SHARES = {"default": 9, "batch": 1}
MEGABYTE = 1024 * 1024
# These are also read without the LLMSPOOL_ prefix.
UNPREFIXED = ("database_url", "kafka_bootstrap_servers", "model_base_url", "model_api_key", "model_name")


def variable_name(field: str) -> str:
    return field.upper() if field in UNPREFIXED else f"LLMSPOOL_{field.upper()}"


class Settings(ContentSettings, BatchSettings, MonitoringSettings, DiagnosisSettings):
    database_url: DatabaseUrl | None = None
    database_listen_url: DatabaseUrl | None = None
    database_connections: int = Field(10, ge=4)
    database_timeout_seconds: Seconds = 10

    kafka_bootstrap_servers: str | None = None
    kafka: dict[str, str | int | bool] = Field({}, repr=False)
    topic_prefix: TopicName = "llm"
    shared_topic: TopicName | None = None
    jobs_topic: TopicName | None = None
    jobs_retry_topic: TopicName | None = None
    dead_letter_topic: TopicName | None = None
    webhooks_topic: TopicName | None = None
    webhooks_retry_topic: TopicName | None = None
    worker_group: TopicName | None = None
    topic_partitions: int = Field(12, ge=1)
    topic_replication: int | None = Field(None, ge=1)
    topic_min_insync_replicas: int | None = Field(None, ge=1)

    model_base_url: BaseUrl | None = None
    model_api_key: ProviderKey | None = None
    model_name: str | None = None
    models: dict[Name, ModelSettings] = {}
    default_model: str | None = None

    submit_enabled: bool = True
    submit_topic: TopicName | None = None
    submit_group: TopicName | None = None
    submit_tenant: Name = "default"
    message_types: dict[str, PromptSettings] = {}
    pipelines: dict[Name, PipelineSettings] = {}
    schema_registry: dict[str, int | SecretStr] = Field({}, repr=False)

    lanes: dict[Name, LaneSettings] = {}
    currency: str = Field("USD", min_length=1, max_length=16)

    url: BaseUrl | None = None
    api_key: ApiKey | None = None
    admin_key: ApiKey | None = None

    concurrency: int = Field(100, ge=1)
    timeout_seconds: Seconds = 600
    max_attempts: int = Field(5, ge=1, le=100)
    retry_base_seconds: Seconds = 2
    retry_max_seconds: Seconds = 300
    lease_seconds: Seconds = 15
    max_losses: int = Field(5, ge=1, le=100)
    drain_seconds: float = Field(25, ge=0, le=86_400)
    max_request_bytes: int = Field(16 * MEGABYTE, ge=1024, le=256 * MEGABYTE)
    request_memory_bytes: int = Field(64 * MEGABYTE, ge=1)
    max_response_bytes: int = Field(16 * MEGABYTE, ge=1024, le=256 * MEGABYTE)

    max_unfinished: int = Field(1_000_000, ge=0)
    retention_days: float = Field(30, gt=0, le=36_500)
    idempotency_days: float = Field(7, ge=0, le=36_500)

    webhook_secret: WebhookSecret | None = None
    webhook_allow: HostsAndNetworks = []
    webhook_proxy_resolves: bool = False
    webhook_timeout_seconds: Seconds = 15
    webhook_concurrency: int = Field(2000, ge=1)
    webhook_host_concurrency: int = Field(32, ge=1)

    ca_file: str | None = None
    log_level: Literal["info", "warning", "error"] = "info"

    @model_validator(mode="after")
    def _resolve_models(self) -> Self:
        if self.model_base_url:
            if not self.model_name:
                raise ValueError("MODEL_NAME: must be set along with MODEL_BASE_URL")
            default = ModelSettings(base_url=self.model_base_url, name=self.model_name, api_key=self.model_api_key)
            self.models = self.models | {"default": default}
        elif self.model_name and not self.models:
            raise ValueError("MODEL_BASE_URL: must be set along with MODEL_NAME")
        if self.default_model is None:
            if "default" in self.models or len(self.models) == 1:
                self.default_model = "default" if "default" in self.models else next(iter(self.models))
        elif self.default_model not in self.models:
            raise ValueError(f"LLMSPOOL_DEFAULT_MODEL: no model is called {self.default_model!r}")
        return self

    @model_validator(mode="after")
    def _check_fallbacks_and_caps(self) -> Self:
        for name, model in self.models.items():
            if wrong := [each for each in model.fallbacks if each == name or each not in self.models]:
                raise ValueError(f"models.{name}.fallbacks: {wrong[0]} is not another configured model")
            if model.spending_cap is not None and model.input_price is None:
                raise ValueError(f"models.{name}.spending_cap: needs input_price and output_price")
        return self

    @model_validator(mode="after")
    def _add_standard_lanes(self) -> Self:
        self.lanes = {name: LaneSettings() for name in STANDARD_SHARES} | self.lanes
        for name, share in STANDARD_SHARES.items():
            if "share" not in self.lanes[name].model_fields_set:
                self.lanes[name].share = share
        return self

    @model_validator(mode="after")
    def _check_pipelines(self) -> Self:
        if SUBMIT in self.pipelines:
            raise ValueError(f"pipelines.{SUBMIT}: that is the name of the built-in pipeline; choose another")
        for name, pipeline in self.pipelines.items():
            if pipeline.format in ("avro", "json_schema") and "url" not in self.schema_registry:
                raise ValueError(f"pipelines.{name}.format: {pipeline.format} needs LLMSPOOL_SCHEMA_REGISTRY__URL")
            if self.models and not (pipeline.model or self.default_model):
                raise ValueError(f"pipelines.{name}.model: is required, since there is no default model")
        known = {*self.models, *(model.name for model in self.models.values())}
        for table in ("pipelines", "message_types"):
            for name, each in getattr(self, table).items():
                if self.models and each.model not in (None, *known):
                    raise ValueError(f"{table}.{name}.model: no model is called {each.model!r}")
                if each.lane not in (None, *self.lanes):
                    raise ValueError(f"{table}.{name}.lane: no lane is called {each.lane!r}")
        return self

    @cached_property
    def lane_shares(self) -> dict[str, int]:
        return {name: lane.share for name, lane in self.lanes.items()}

    @model_validator(mode="after")
    def _keep_keys_apart(self) -> Self:
        if self.api_key and self.api_key == self.admin_key:
            raise ValueError("LLMSPOOL_ADMIN_KEY: must differ from LLMSPOOL_API_KEY")
        return self

    def require(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field):
                continue
            if field == "models":
                raise SettingError(
                    "No model is configured: set MODEL_BASE_URL and MODEL_NAME, "
                    "or add a [models.NAME] table to the file that LLMSPOOL_CONFIG names."
                )
            raise SettingError(f"{variable_name(field)} is not set.")
