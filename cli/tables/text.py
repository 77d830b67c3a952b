"""The lines of a text file."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from cli.tables.table import TableError

MAX_LINE = 64 * 1024 * 1024
BYTE_ORDER_MARK = "\ufeff"
CODE_FENCE = re.compile(r"```\w*")  # Around a table that was copied from a chat.


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """With their ends. Only CR and LF end a line, and U+2028 does not."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            while line := file.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise TableError(f"{path} has a line of more than {MAX_LINE:,} characters.")
                yield line
    except LookupError:
        raise TableError(f"--encoding: {encoding} is not known. Some that are: gbk, cp1252, utf-16.") from None
    except UnicodeError:
        raise TableError(
            f"{path} is not {codecs.lookup(encoding).name.upper()} text. Save it as UTF-8, or name its encoding, "
            "such as --encoding gbk (Chinese), cp1252 (Western European) or utf-16 (Excel's Unicode Text)."
        ) from None


def first_line(path: Path, encoding: str) -> str:
    line = next(lines_of(path, encoding), "")
    if "\0" in line:
        raise TableError(f"{path} starts with NUL characters. If it is UTF-16 text, add --encoding utf-16-le.")
    return line
