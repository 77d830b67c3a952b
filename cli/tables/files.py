"""Opens and saves a table in the format that its file's name gives."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from cli.tables.delimited import read_delimited, write_delimited
from cli.tables.json_lines import extended, read_json_lines, write_json_lines
from cli.tables.table import Dialect, Fits, Row, Table, TableError, distinct, named
from cli.tables.workbook import read_workbook, write_workbook

FORMATS = {".csv": "csv", ".tsv": "tsv", ".txt": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".xlsx": "xlsx"}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise TableError(f"{path}: the name must end in one of {', '.join(FORMATS)}, which gives the format.")
    return FORMATS[path.suffix.lower()]


def open_table(
    path: Path, fits: Fits, encoding: str = "utf-8", sheet: str | None = None, header_row: int | None = None
) -> Table:
    match format_of(path):
        case "xlsx":
            return read_workbook(path, sheet, fits, header_row)
        case "jsonl":
            return read_json_lines(path, encoding)
        case kind:
            return read_delimited(path, "," if kind == "csv" else "\t", encoding, fits, header_row)


def save_table(path: Path, table: Table, added: Sequence[str], rows: Iterable[tuple[Row, Sequence[Any]]]) -> None:
    """Writes each of the table's rows with the cells added to it. An added column never takes another's name."""
    width, keys = len(table.columns), distinct(named(table.columns))
    added = distinct(added, keys)
    whole = ((row, [*row.cells, *[None] * (width - len(row.cells)), *more]) for row, more in rows)
    grid = chain[list[Any]]([[*table.columns, *added]], (cells for _, cells in whole))
    with replacing(path) as draft:
        match format_of(path):
            case "xlsx":
                write_workbook(draft, grid)
            case "jsonl":
                lines = (
                    extended(row.source, added, cells[width:]) if row.source else extended("{}", keys + added, cells)
                    for row, cells in whole
                )
                write_json_lines(draft, lines)
            case kind:
                write_delimited(draft, _dialect(kind, table.dialect), grid, width if table.dialect else 0)


def _dialect(kind: str, read: Dialect | None) -> Dialect:
    dialect = read or Dialect(",", True, "\r\n")
    if kind == "tsv":
        return dialect._replace(delimiter="\t")
    return dialect._replace(delimiter=",") if dialect.delimiter == "\t" else dialect


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """All or nothing. The draft's name is always the same, so the next run clears up after one that was killed."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
