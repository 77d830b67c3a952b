"""CSV and TSV. Every value is text, and stays as it was."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from cli.tables.cells import is_blank, plain, text_of
from cli.tables.header import Header, find_header, rows_below
from cli.tables.table import Dialect, Fits, Row, Table, TableError
from cli.tables.text import BYTE_ORDER_MARK, CODE_FENCE, MAX_LINE, first_line, lines_of

DELIMITERS = ",;\t|"
# For a file of one column, in which a comma is part of the text.
_NO_DELIMITER = "\uffff"
_DELIMITER_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


class _Reading(NamedTuple):
    path: Path
    encoding: str
    delimiter: str
    quoted: bool = True
    spaced: bool = False

    def rows(self, strict: bool = True) -> Iterator[Row]:
        lines = (line.removeprefix(BYTE_ORDER_MARK) for line in lines_of(self.path, self.encoding))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line, fenced = 1, False
        try:
            for number, cells in enumerate(reader, 1):
                is_hint = number == 1 and _DELIMITER_HINT.fullmatch(self.delimiter.join(cells))
                fence = len(cells) == 1 and bool(CODE_FENCE.fullmatch(cells[0]))
                fenced |= fence and number == 1
                if not is_hint and not (fence and fenced):
                    yield Row(number, cells)
                line = reader.line_num + 1
        except csv.Error:
            raise _BadQuotes(
                f'{self.path}, line {line}: a cell starts with a quote (") and does not end with one. '
                'Put the whole cell in quotes, and write each quote inside it twice ("").'
            ) from None


class _BadQuotes(TableError):
    pass


def read_delimited(path: Path, usual: str, encoding: str, fits: Fits, header_row: int | None) -> Table:
    csv.field_size_limit(MAX_LINE)
    first = first_line(path, encoding)
    hint = _DELIMITER_HINT.fullmatch(first.removeprefix(BYTE_ORDER_MARK))
    readings = [_Reading(path, encoding, each) for each in (hint[1] if hint else dict.fromkeys(usual + DELIMITERS))]
    found = [(each, header) for each in readings if (header := find_header(each.rows(False), fits, header_row))]
    if not found:
        raise TableError(f"{path} has nothing in row {header_row}." if header_row else f"{path} is empty.")
    reading, header = max(found, key=lambda each: _rank(each[1]))
    delimiter = reading.delimiter
    if len(header.columns) == 1:
        reading, delimiter = reading._replace(delimiter=_NO_DELIMITER), usual
    elif all(name.startswith(" ") for name in header.columns[1:]):
        reading = reading._replace(spaced=True)
    if delimiter == "\t" and not _has_sound_quotes(reading):
        reading = reading._replace(quoted=False)  # Many programs write TSV with no quoting at all.
    header = find_header(reading.rows(), fits, header.number if header_row else None) or header
    # Excel takes a file for UTF-8 only if it has the mark.
    marked = first.startswith(BYTE_ORDER_MARK) or codecs.lookup(encoding).name != "utf-8"
    rows = (_checked(row, len(header.columns), delimiter) for row in rows_below(header, reading.rows()))
    return Table(header.columns, rows, header.place, Dialect(delimiter, marked, "\r\n" if "\r" in first else "\n"))


def _rank(header: Header) -> tuple[bool, bool, int, int]:
    return *header.rank, -header.number, len(header.columns)


def _has_sound_quotes(reading: _Reading) -> bool:
    with suppress(_BadQuotes):
        return all(reading.rows())
    return False


def _checked(row: Row, width: int, delimiter: str) -> Row:
    """Cells beyond the header mean that one was split, and the prompt would get only a piece of it."""
    padding = sum(1 for _ in takewhile(is_blank, reversed(row.cells[width:])))
    cells = row.cells[: len(row.cells) - padding]
    if len(cells) <= width:
        return row._replace(cells=cells)
    problem = f"The row has {len(cells)} cells and the header {width}. A cell that holds {delimiter!r} needs quotes."
    return row._replace(cells=cells, problem=problem)


def write_delimited(path: Path, dialect: Dialect, rows: Iterable[Sequence[Any]], untouched: int) -> None:
    """The first `untouched` cells of each row come from such a file, where they meant what they will mean here."""
    encoding = "utf-8-sig" if dialect.byte_order_mark else "utf-8"
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:

        class Lines:
            """The csv module quotes only the line breaks that are in its own line end."""

            def write(self, line: str) -> None:
                file.write(line.removesuffix("\r\n") + dialect.line_end)

        writer = csv.writer(Lines(), delimiter=dialect.delimiter)
        writer.writerows([*row[:untouched], *map(_never_a_formula, row[untouched:])] for row in rows)


def _never_a_formula(cell: Any) -> str:
    text = text_of(cell)
    risky = isinstance(plain(cell), str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text
