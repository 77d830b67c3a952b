"""Finds the header among a sheet's first rows, under whatever title they have."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cli.tables.cells import is_blank, text_of
from cli.tables.table import Fits, Row

ROWS_SEARCHED = 50


class Header(NamedTuple):
    number: int
    columns: list[str]
    fits: bool
    heads_columns: bool  # Unlike a title, or a line of a one-column file that has a comma in it.
    rows_above: int

    @property
    def rank(self) -> tuple[bool, bool]:
        return self.fits, self.heads_columns

    @property
    def place(self) -> str:
        if not self.rows_above:
            return ""
        return f"header in row {self.number}, so the {self.rows_above} filled above it are left out"


def find_header(rows: Iterable[Row], fits: Fits, number: int | None) -> Header | None:
    """The first row that fits, or else the likeliest, whose columns the user can then be shown."""
    filled = (row for row in rows if _filled(row.cells))
    if number is not None:
        row = next((row for row in filled if row.number >= number), None)
        return _as_header(row, [], fits) if row and row.number == number else None
    top = list(islice(filled, ROWS_SEARCHED))
    headers = [_as_header(row, top, fits) for row in _below_titles(top)]
    return max(headers, key=lambda header: header.rank, default=None)


def rows_below(header: Header, rows: Iterable[Row]) -> Iterator[Row]:
    """Files that were joined together repeat their header."""
    for row in rows:
        repeated = len(header.columns) > 1 and row.cells == header.columns
        if row.number > header.number and not repeated and not all(map(is_blank, row.cells)):
            yield row


def _below_titles(top: list[Row]) -> Iterator[Row]:
    """A row right under one that is as full is data, whatever it says."""
    fullest, previous = 0, 0
    for row in top:
        if row.number > previous + 1:
            fullest = 0
        if _filled(row.cells) > fullest or fullest == 1:
            yield row
        fullest, previous = max(fullest, _filled(row.cells)), row.number


def _as_header(row: Row, top: list[Row], fits: Fits) -> Header:
    columns = list(map(text_of, row.cells))
    above = sum(each.number < row.number for each in top)
    split = [len(each.cells) == len(columns) for each in top if each.number > row.number]
    heads_columns = _filled(columns) > 1 and (not above or 2 * sum(split) > len(split))
    return Header(row.number, columns, fits(columns), heads_columns, above)


def _filled(cells: Sequence[object]) -> int:
    return sum(not is_blank(cell) for cell in cells)
