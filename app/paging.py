"""The query parameters of a paged list."""

from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt filter must not match everything.

    limit: int = Field(50, ge=1, le=1000)
    cursor: UUID | None = Field(None, description="The `next` of the page before.")
