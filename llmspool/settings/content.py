"""Settings for threads, result events and content outside PostgreSQL."""

from pydantic import BaseModel, Field, SecretStr

from llmspool.settings.values import TopicName


class ContentSettings(BaseModel):
    thread_max_turns: int = Field(20, ge=0, le=1000)
    thread_max_tokens: int = Field(16_000, ge=0, le=10_000_000)

    results_topic: TopicName | None = None
    # A producer's own limit is 1,000,000 bytes, and a broker's a little more.
    max_event_bytes: int = Field(950_000, ge=64 * 1024, le=256 * 1024 * 1024)

    content_store: str | None = Field(None, pattern=r"^(s3://[^/]+.*|[^:]+)$")
    large_content_bytes: int = Field(512 * 1024, ge=1024)
    s3: dict[str, SecretStr] = Field({}, repr=False)
