"""xlsx. A cell keeps its type and number format; a formula is read as its value."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import xlsxwriter
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.exceptions import FileCreateError

from cli.tables.cells import Formatted, text_of
from cli.tables.header import Header, find_header, rows_below
from cli.tables.number_formats import number_formats
from cli.tables.table import Fits, Row, Table, TableError, folded

MAX_ROWS = 1_048_575  # Below the header.
MAX_CELL = 32_767  # In UTF-16 units.
MAX_DIGITS = 15
_USUAL_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_UNREADABLE = (CalamineError, BadZipFile, ParseError, ValueError)


def read_workbook(path: Path, sheet_name: str | None, fits: Fits, header_row: int | None) -> Table:
    """Takes the first sheet that has the columns needed."""
    found: list[tuple[CalamineSheet, Header]] = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = _sheet_names(book, sheet_name)
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if header := find_header(_rows(path, sheet), fits, header_row):
                    found.append((sheet, header))
                    if header.fits:
                        break
    except _UNREADABLE as error:
        raise _unreadable(path, error) from None
    if not found:
        raise TableError(f"{path} has nothing in row {header_row}." if header_row else f"{path} is empty.")
    sheet, header = max(found, key=lambda each: each[1].rank)
    place = ", ".join(filter(None, [f"sheet {sheet.name}" if len(names) > 1 else "", header.place]))
    return Table(header.columns, rows_below(header, _rows(path, sheet)), place)


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    names = [each.name for each in sheets]
    if matching := [name for name in names if name == wanted] or [n for n in names if folded(n) == folded(wanted)]:
        return matching
    raise TableError(f"There is no sheet {wanted}. The sheets are: {', '.join(names)}.")


def _rows(path: Path, sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    left = sheet.start[1]  # Empty rows at the top are given, but empty columns on the left are not.
    formats = chain(number_formats(path, sheet.name), repeat({}))
    try:
        for number, cells in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            shown = next(formats)
            yield Row(number, [_read(cell, shown.get(column)) for column, cell in enumerate(cells, left)])
    except _UNREADABLE as error:
        raise _unreadable(path, error) from None


def _read(cell: Any, number_format: str | int | None) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**MAX_DIGITS:
        cell = int(cell)
    return cell if number_format is None or isinstance(cell, str | bool | None) else Formatted(cell, number_format)


def _unreadable(path: Path, error: Exception) -> TableError:
    if isinstance(error, PasswordError):
        return TableError(f"{path} is protected by a password. Save a copy without one.")
    if "Cell limit exceeded" in str(error):
        return TableError(f"{path} has a sheet that spans too many cells. Delete any stray cell far from the table.")
    return TableError(f"{path} is damaged, or is not an xlsx workbook ({error}). Open it, and save it as xlsx again.")


def is_too_long(cell: Any) -> bool:
    text = text_of(cell)
    return len(text) > MAX_CELL // 2 and _clipped(text) != text


def _clipped(text: str) -> str:
    return text.encode("utf-16-le", "replace")[: 2 * MAX_CELL].decode("utf-16-le", "ignore")


class _AllDigits(float):
    """xlsxwriter would print 16 digits, and a float can need 17."""

    def __format__(self, _spec: str) -> str:
        return repr(self)


def write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """The first row is the header. Text is cut to a cell's limit: see `is_too_long`."""
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            bold = book.add_format({"bold": True})
            style_of = cache(lambda number_format: book.add_format({"num_format": number_format}))
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    value, shown = cell if isinstance(cell, Formatted) else (cell, _USUAL_FORMATS.get(type(cell)))
                    _write(sheet, number, column, value, bold if number == 0 else shown and style_of(shown))
    except FileCreateError as error:
        raise error.args[0] from None


def _write(sheet: Any, row: int, column: int, value: Any, style: Any) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, datetime) and value.date() == date(1900, 1, 1):  # The library takes it for a time alone.
        sheet.write_datetime(row, column, value - datetime(1899, 12, 31), style)  # noqa: DTZ001
    elif isinstance(value, date | time | timedelta):
        sheet.write_datetime(row, column, value, style)
    elif _fits_a_number_cell(value):
        sheet.write_number(row, column, _AllDigits(value), style)
    elif text := text_of(value):
        sheet.write_string(row, column, _clipped(text), style)


def _fits_a_number_cell(value: Any) -> bool:
    if isinstance(value, int | Decimal):
        exact = Decimal(value)
        return len(exact.as_tuple().digits) <= MAX_DIGITS and abs(exact.adjusted()) < 300
    return isinstance(value, float) and math.isfinite(value)
