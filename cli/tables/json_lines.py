"""JSON Lines: an object a line. Its keys are the columns."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from cli.tables.cells import json_of
from cli.tables.table import MAX_COLUMNS, Row, Table, TableError, folded
from cli.tables.text import BYTE_ORDER_MARK, CODE_FENCE, first_line, lines_of
from llmspool.json_input import MAX_DEPTH, TOO_DEEP, check_plain_json

UNREADABLE = "unreadable_line"


def _exact(digits: str) -> float | Decimal:
    return number if repr(number := float(digits)) == digits else Decimal(digits)


_DECODER = json.JSONDecoder(parse_float=_exact)


def read_json_lines(path: Path, encoding: str) -> Table:
    """Keys that differ only in letter case are one column, unless some line has both."""
    first_line(path, encoding)
    fold, keys, apart = cache(folded), dict[str, None](), set[str]()
    for row, record in _records(path, encoding):
        if row.problem and not keys and (record[UNREADABLE] == "{" or record[UNREADABLE].startswith("[")):
            raise TableError(f"{path} is not JSON Lines, which has one whole object on each line and no [ ] around.")
        keys |= dict.fromkeys(record)
        if len(keys) > MAX_COLUMNS:
            raise TableError(f"{path} has more than {MAX_COLUMNS:,} different keys.")
        if len(set(map(fold, record))) < len(record):
            apart.update(name for name, count in Counter(map(fold, record)).items() if count > 1)
    if not keys:
        raise TableError(f"{path} is empty.")
    if list(keys) == [UNREADABLE]:
        raise TableError(f"No line of {path} is a JSON object.")
    first_spelling: dict[str, str] = {}
    column_of = {key: key if fold(key) in apart else first_spelling.setdefault(fold(key), key) for key in keys}
    columns = list(dict.fromkeys(column_of.values()))

    def rows() -> Iterator[Row]:
        for row, record in _records(path, encoding):
            values = {column_of.get(key): value for key, value in record.items()}
            yield row._replace(cells=list(map(values.get, columns)))

    return Table(columns, rows())


def _records(path: Path, encoding: str) -> Iterator[tuple[Row, dict[str, Any]]]:
    for number, whole in enumerate(lines_of(path, encoding), 1):
        if not (line := whole.removeprefix(BYTE_ORDER_MARK).strip()) or CODE_FENCE.fullmatch(line):
            continue
        try:
            record = _DECODER.decode(line)
            problem = None if isinstance(record, dict) else "is not a JSON object"
            if line.count("[") + line.count("{") > MAX_DEPTH:
                check_plain_json(record)
        except json.JSONDecodeError as error:
            problem = f"is not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
        except ValueError as error:
            problem = f"cannot be used: {error}"
        except RecursionError:
            problem = TOO_DEEP
        if problem:
            yield Row(number, [], f"Line {number} {problem}."), {UNREADABLE: line}
        else:
            yield Row(number, [], source=line), record


def write_json_lines(path: Path, lines: Iterable[str]) -> None:
    # A lone surrogate becomes the escape that it was read from.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for line in lines:
            # Some readers end a line at these too.
            file.write(line.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085") + "\n")


def extended(source: str, keys: Sequence[str], cells: Sequence[Any]) -> str:
    """Adds to an object's text, so that what it holds keeps its order and spelling."""
    start = source.removesuffix("}").rstrip()
    added = ", ".join(f"{json_of(key)}: {json_of(cell)}" for key, cell in zip(keys, cells, strict=True))
    return f"{start}{'' if start == '{' else ', '}{added}}}"
