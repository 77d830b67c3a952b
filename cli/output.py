"""Printing what the API answered. Its text is never taken as markup or as terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer as JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_text(text: str) -> None:
    """A pipe gets it unchanged."""
    print(harmless(text) if sys.stdout.isatty() else text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich.cells import cell_len

    lines = [
        list(headings),
        *([" ".join(harmless(str(cell or "-")).split()) for cell in row] for row in rows),
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )
