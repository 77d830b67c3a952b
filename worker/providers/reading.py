"""What a provider's reply means, in terms that are the same for all."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from msgspec import Struct


class Blame(Enum):
    REQUEST = auto()  # It would fail the same way again.
    ANSWER = auto()  # The provider works, but this answer is of no use. Another try may be.
    THROTTLE = auto()
    # These three may be the provider's or the task's. Only other calls can tell.
    OUTAGE = auto()
    AUTH = auto()
    QUOTA = auto()


@dataclass(slots=True)
class CallError:
    blame: Blame
    type: str
    message: str  # Safe to store and to show to the tenant.
    retry_after: float = 0
    possibly_billed: bool = False
    repair: bytes | None = None  # For the next attempt's `prepare`.


class Reading(Struct):
    answer: dict[str, Any] | CallError  # The task's whole `result`, or why there is none.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    metered_tokens: int | None = None  # What the provider counts against its tokens a minute.
    # The limits that its headers state.
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
