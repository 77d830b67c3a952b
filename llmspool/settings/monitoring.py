from pydantic import BaseModel, Field


class MonitoringSettings(BaseModel):
    metrics_cache_seconds: float = Field(5, ge=0, le=3600)
    # Kafka's own timeouts can hold a step for up to a minute.
    stuck_seconds: float = Field(120, ge=60, le=86_400)
