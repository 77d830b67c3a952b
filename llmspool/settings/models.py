"""One configured model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from llmspool.settings.values import BaseUrl, ProviderKey, TopicName


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    base_url: BaseUrl
    name: str = Field(min_length=1)
    api_key: ProviderKey | None = None
    api_key_env: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    topic: TopicName | None = None
    retry_topic: TopicName | None = None
