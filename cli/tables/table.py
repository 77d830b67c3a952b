"""What every format is read into."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cli.client import ClientError

MAX_COLUMNS = 16_384  # As in Excel.

# Whether these could be the header: they include the columns that the caller needs.
Fits = Callable[[Sequence[str]], bool]


class TableError(ClientError):
    pass


class Row(NamedTuple):
    number: int  # As the program that saved the file counts.
    cells: list[Any]
    problem: str | None = None
    source: str | None = None  # Of JSON Lines: the line as it was.


class Dialect(NamedTuple):
    delimiter: str
    byte_order_mark: bool
    line_end: str


@dataclass
class Table:
    columns: list[str]
    rows: Iterator[Row]  # Without the empty ones.
    place: str = ""  # Where the header is, if not simply at the top.
    dialect: Dialect | None = None  # Of CSV and TSV.


def folded(name: str) -> str:
    """Names are the same to people whatever their letter case and spacing."""
    visible = (each for each in unicodedata.normalize("NFKC", name) if unicodedata.category(each) != "Cf")
    return "_".join("".join(visible).casefold().replace("-", " ").replace("_", " ").split())


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name that is taken gets a number: answer, answer_2, answer_3."""
    used, numbers, result = set(map(folded, taken)), dict[str, int](), []
    for name in names:
        candidate = name
        while folded(candidate) in used:
            numbers[name] = numbers.get(name, 1) + 1
            candidate = f"{name}_{numbers[name]}"
        used.add(folded(candidate))
        result.append(candidate)
    return result


def by_position(index: int) -> str:
    return f"column_{index + 1}"


def named(columns: Sequence[str]) -> list[str]:
    return [name if name.strip() else by_position(index) for index, name in enumerate(columns)]
