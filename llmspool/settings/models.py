"""One configured model."""

from typing import Literal

from pydantic import Field

from llmspool.settings.limits import RateLimits, SpendingCap
from llmspool.settings.values import BaseUrl, Name, Price, ProviderKey, TopicName


class ModelSettings(RateLimits, SpendingCap):
    base_url: BaseUrl
    name: str = Field(min_length=1)
    api_key: ProviderKey | None = None
    api_key_env: str | None = None
    fallbacks: list[Name] = []
    # For a million tokens.
    input_price: Price | None = None
    output_price: Price | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    topic: TopicName | None = None
    retry_topic: TopicName | None = None
