"""What a diagnosis says."""

from pydantic import BaseModel, Field

from llmspool.diagnosis.evidence import Evidence


class Finding(BaseModel):
    cause: str = Field(description="An open set. It is the waiting reason where one fits.", examples=["rate_limit"])
    summary: str = Field(examples=["The provider is throttling model default."])
    evidence: list[str]
    next_step: str
    more_workers: str | None = Field(None, description="Whether they would help.")
    seconds_to_drain: float | None = Field(None, description="At the present rate. Null if it is not draining.")
    model: str | None = None
    subject: str | None = Field(None, description="The tenant, receiver, pipeline or group, if it is about one.")

    @property
    def key(self) -> str:
        """The same for as long as the trouble lasts."""
        return " ".join(filter(None, (self.cause, self.model, self.subject)))


class Diagnosis(BaseModel):
    findings: list[Finding] = Field(description="The likeliest first.")
    evidence: Evidence
    reading: str | None = Field(None, description="A model's view of the same evidence, if one was asked for.")
    no_reading_because: str | None = None
