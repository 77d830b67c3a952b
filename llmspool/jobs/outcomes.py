"""How a call can turn out. These are values: `settle` alone acts on them."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct


class Origin(Struct, frozen=True, order=True, gc=False):
    topic: str
    partition: int
    offset: int


class Claim(Struct):
    id: str
    dispatch: int
    run: int
    attempt: int
    failures: int
    throttles: int
    claimed_at: datetime
    tenant: str
    reserved_cost: float | None
    traceparent: str | None
    queue: str
    waited: float  # Seconds, since it was due.
    details: Any  # Of its kind's `details_type`.


class Outcome(Struct, kw_only=True):
    name: ClassVar[str]
    http_status: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    possibly_billed: bool = False
    error_type: str | None = None
    error_message: str | None = None


class Success(Outcome, kw_only=True):
    name = "succeeded"
    result: bytes = b""
    response: bytes = b""
    stored_as: str | None = None  # Both have been uploaded to the content store.


class Failure(Outcome, kw_only=True):
    name = "failed"
    retry_in: float | None  # None ends the run.
    spends_attempt: bool = True
    throttled: bool = False
    waiting_reason: str | None = "retry"
    hint: bytes | None = None  # For the next attempt.

    @property
    def cause(self) -> str:
        return "throttle" if self.throttled else "failure" if self.spends_attempt else "outage"


class HandedBack(Outcome, kw_only=True):
    """The worker had to stop during the call. The job runs again, with no attempt spent."""

    name = "handed_back"


class Aborted(Outcome, kw_only=True):
    """The job ended, or went to another worker, during the call."""

    name = "aborted"


class NotCalled(Outcome, kw_only=True):
    """Claimed, but nothing was sent. It leaves no attempt. With an error, it ends the run."""

    name = "not_called"
    retry_in: float = 0
    waiting_reason: str | None = None


class Report(Struct):
    claim: Claim
    outcome: Outcome
    origin: Origin
    seconds: float
    model: str | None
