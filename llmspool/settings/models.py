"""One configured model."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from llmspool.settings.limits import RateLimits, SpendingCap
from llmspool.settings.values import BaseUrl, Name, Price, ProviderKey, TopicName

ProviderName = Literal[
    "openai",
    "azure",
    "anthropic",
    "anthropic-openai",
    "deepseek",
    "dashscope",
    "zhipu",
    "moonshot",
    "gemini",
    "openrouter",
    "vllm",
    "ollama",
    "llama.cpp",
    "generic",
]
StructuredOutput = Literal["json_schema", "json_object", "prompt"]


class ModelSettings(RateLimits, SpendingCap):
    base_url: BaseUrl
    name: str = Field(min_length=1)
    provider: ProviderName | None = None
    api_key: ProviderKey | None = None
    api_key_env: str | None = None
    api_key_file: Path | None = None
    fallbacks: list[Name] = Field([])
    # For a million tokens.
    input_price: Price | None = None
    output_price: Price | None = None
    cached_input_price: Price | None = None
    cache_write_price: Price | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    params: dict[str, Any] = Field({})
    omit_params: list[str] | None = None
    idempotency_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    structured_output: StructuredOutput | None = None
    max_repairs: int = Field(2, ge=0, le=10)
    topic: TopicName | None = None
    retry_topic: TopicName | None = None

    @model_validator(mode="after")
    def _check_one_key(self) -> Self:
        if sum(source is not None for source in (self.api_key, self.api_key_env, self.api_key_file)) > 1:
            raise ValueError("give only one of api_key, api_key_env and api_key_file")
        return self

    @model_validator(mode="after")
    def _check_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        if self.input_price is None and (self.cached_input_price, self.cache_write_price) != (None, None):
            raise ValueError("cached_input_price and cache_write_price need input_price and output_price")
        return self
