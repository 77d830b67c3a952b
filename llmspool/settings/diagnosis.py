from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from llmspool.settings.values import Name, Seconds, TopicName, split_commas


class DiagnosisSettings(BaseModel):
    diagnosis_wait_seconds: Seconds = 10
    diagnosis_slow_call_seconds: Seconds = 60
    diagnosis_groups: Annotated[list[str], NoDecode, BeforeValidator(split_commas)] = Field([], max_length=20)
    diagnosis_log_topic: TopicName | None = None

    diagnosis_model: Name | None = None
    diagnosis_reading_seconds: Seconds = 30

    diagnosis_topic: TopicName | None = None
    diagnosis_webhook_url: SecretStr | None = None
    diagnosis_interval_seconds: float = Field(60, ge=1, le=1800)
    diagnosis_repeat_seconds: Seconds = 3600
