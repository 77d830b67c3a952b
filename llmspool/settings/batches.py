"""Settings for files and batches."""

from pydantic import BaseModel, Field


class BatchSettings(BaseModel):
    max_file_bytes: int = Field(2 * 1024**3, ge=1024)
    # One statement looks for repeated ids, and has to end within the database timeout.
    max_file_lines: int = Field(500_000, ge=1, le=2_000_000)
    batch_window: int = Field(20_000, ge=1, le=100_000)
