"""What the person asked for, checked before any work."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from cli.client import ClientError
from cli.run.server import Json
from cli.tables.files import format_of


@dataclass
class Order:
    file: Path
    output: Path
    journal: Path
    prompt: str | None
    system: str | None
    schema: Json | None
    model: str | None
    max_tokens: int | None
    temperature: float | None
    limit: int | None
    encoding: str
    sheet: str | None
    header_row: int | None
    retry_failed: bool
    dry_run: bool
    cancel: bool
    yes: bool

    def __post_init__(self) -> None:
        kind = format_of(self.file)
        format_of(self.output)
        if not self.file.is_file():
            raise ClientError(f"There is no file {self.file}.")
        if _same(self.output, self.file) or _same(self.output, self.journal):
            raise ClientError("The output must be another file than the input and the journal.")
        if self.output.is_dir() or not os.access(self.output.resolve().parent, os.W_OK | os.X_OK):
            raise ClientError(f"Cannot write {self.output}: name a file in a folder that exists and is writable.")
        if self.dry_run and self.cancel:
            raise ClientError("Give either --dry-run or --cancel.")
        if self.sheet is not None and kind != "xlsx":
            raise ClientError("--sheet is for xlsx files.")
        if self.header_row is not None and kind == "jsonl":
            raise ClientError("--header-row is not for JSON Lines, which has no header.")
        if self.prompt is None and self.system is not None:
            raise ClientError("--system needs a --prompt.")

    @property
    def options(self) -> Json:
        """For the body of each request."""
        options: Json = {"max_tokens": self.max_tokens, "temperature": self.temperature}
        if self.schema is not None:
            options["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": self.schema},
            }
        return {name: value for name, value in options.items() if value is not None}


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def read_option(option: str, path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ClientError(f"{option}: cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ClientError(f"{option}: {path} is not UTF-8 text. Save it as UTF-8.") from None


def read_schema(given: str) -> Json:
    from llmspool.tasks.response_schema import check_response_schema

    try:
        schema = json.loads(given if given.lstrip().startswith("{") else read_option("--schema", Path(given)))
    except (ValueError, RecursionError) as error:
        raise ClientError(f"--schema is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise ClientError("--schema must be a JSON object.")
    try:
        return check_response_schema(schema)
    except ValueError as error:
        raise ClientError(f"--schema {error}") from None
