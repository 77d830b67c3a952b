"""Writes the output: each row with its answer and its error."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cli.run.journal import Journal, failure
from cli.run.results import answer_of, error_of, is_cut_short, json_answer_of
from cli.run.server import Json
from cli.tables.files import format_of, replacing, save_table
from cli.tables.json_lines import write_json_lines
from cli.tables.table import Row, Table
from cli.tables.workbook import MAX_CELL, is_too_long

CUT_SHORT = "The answer was cut short by the token cap."
TOO_LONG = (
    f"Text in this row was cut to the {MAX_CELL:,} characters that a cell holds. "
    "Run again with a .csv or .jsonl output to get all of it, at no cost."
)


@dataclass
class Outcome:
    rows: int = 0
    succeeded: int = 0
    failed: int = 0
    cut_short: int = 0
    first_errors: list[Json] = field(default_factory=list)

    def count(self, row: Row, result: Json, error: str | None) -> None:
        self.rows += 1
        self.succeeded += not error
        self.failed += bool(error)
        self.cut_short += not error and is_cut_short(result)
        if error and len(self.first_errors) < 3:
            self.first_errors.append({"row": row.number, "error": error})


def write_answers(path: Path, table: Table, journal: Journal, schema: Json | None) -> Outcome:
    outcome, fields = Outcome(), list((schema or {}).get("properties", {}))
    width, others, notes = len(table.columns), False, False
    for row, result in _results(journal):
        width = max(width, len(row.cells))
        if not error_of(result):
            notes |= is_cut_short(result)
            others |= bool(fields and _split(json_answer_of(result), fields)[-1] is not None)
    answers = [*fields, *["other_fields"] * others] or ["answer"]
    limited = format_of(path) == "xlsx"

    def rows() -> Iterator[tuple[Row, list[Any]]]:
        for row, result in _results(journal):
            if error := error_of(result):
                cells = [None] * len(answers)
            elif fields:
                cells = _split(json_answer_of(result), fields)[: len(answers)]
            else:
                cells = [answer_of(result) if schema is None else json_answer_of(result)]
            note = CUT_SHORT if not error and is_cut_short(result) else None
            if limited and any(map(is_too_long, row.cells + cells)):
                error = f"{error} {TOO_LONG}" if error else TOO_LONG
            outcome.count(row, result, error)
            yield row, [*cells, error, *[note] * notes]

    widened = replace(table, columns=table.columns + [""] * (width - len(table.columns)))
    save_table(path, widened, [*answers, "error", *["note"] * notes], rows())
    return outcome


def write_batch_output(path: Path, table: Table, journal: Journal) -> Outcome:
    """OpenAI's output lines and error lines together, in the input's order."""
    outcome, id_column = Outcome(), table.columns.index("custom_id")

    def lines() -> Iterator[str]:
        for row, result in _results(journal):
            outcome.count(row, result, error_of(result))
            yield json.dumps(result | {"custom_id": row.cells[id_column]}, ensure_ascii=False, default=float)

    with replacing(path) as draft:
        write_json_lines(draft, lines())
    return outcome


def _results(journal: Journal) -> Iterator[tuple[Row, Json]]:
    return ((row, result or failure(row.problem or "Cancelled before it ran.")) for row, result in journal.rows())


def _split(answer: Any, fields: list[str]) -> list[Any]:
    """The schema's fields, and last whatever else it allowed."""
    if not isinstance(answer, dict):
        return [*[None] * len(fields), answer]
    return [*map(answer.get, fields), {name: each for name, each in answer.items() if name not in fields} or None]
