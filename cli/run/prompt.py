"""A prompt that names columns as people write them: `{{ Customer name }}`, in any letter case."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cli.client import ClientError
from cli.run.server import Json
from cli.tables.cells import is_blank, json_of, plain, text_of
from cli.tables.table import by_position, folded, named
from llmspool.pipelines.templates import Template
from llmspool.refusals import Invalid

_TAG = re.compile(r"\{\{(.*?)\}\}|\{%.*?%\}", re.DOTALL)
_KEY = re.compile(r"""\brow\[\s*(["'])(.+?)\1\s*\]""")


class UnknownColumn(ClientError):
    pass


class Prompt:
    def __init__(self, user: str, system: str | None) -> None:
        self._texts = {"user": user} if system is None else {"system": system, "user": user}

    def fits(self, columns: Sequence[str]) -> bool:
        try:
            self.for_columns(columns)
        except UnknownColumn:
            return False
        except ClientError:
            pass
        return True

    def for_columns(self, columns: Sequence[str]) -> Callable[[Sequence[Any]], list[Json]]:
        """What makes a row's messages, or raises ValueError."""
        names = _Names(columns)
        templates = {role: names.compile(text) for role, text in self._texts.items()}
        if not names.used:
            raise ClientError(f"The prompt names no column. Write one in double braces, as {{{{ name }}}}. {names}")

        def messages(cells: Sequence[Any]) -> list[Json]:
            values = {name: _value(cells, index) for name, index in names.used.items()}
            if all(map(is_blank, values.values())):
                raise ValueError("Not sent: the cells that the prompt uses are empty.")
            try:
                return [{"role": role, "content": each.render(role, values)} for role, each in templates.items()]
            except Invalid as error:
                raise ValueError(f"The prompt cannot be filled in: {error.errors[0].message}") from None

        return messages


def _value(cells: Sequence[Any], index: int) -> Any:
    """As one of JSON's types, which a template knows how to print."""
    match value := plain(cells[index]) if index < len(cells) else None:
        case str():
            return value.replace("\r\n", "\n")  # The same prompt, whichever system saved the file.
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else text_of(value)
        case list() | dict():
            return json.loads(json_of(value))
        case None | date() | time() | timedelta():
            return text_of(value)
    return value


class _Names:
    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self.used: dict[str, int] = {}

    def __str__(self) -> str:
        return f"The columns are: {', '.join(named(self._columns))}."

    def compile(self, text: str) -> Template:
        def rewritten(tag: re.Match[str]) -> str:
            name = (tag[1] or "").strip()
            may_be_local = name.isidentifier() and "{%" in text
            if name and not may_be_local and (self._matches(name) or _is_only_words(name)):
                return f"{{{{ {self._variable(name)} }}}}"
            return _KEY.sub(lambda key: self._variable(key[2]), tag[0])

        template = _compile(_TAG.sub(rewritten, text))
        for variable in sorted(template.names - self.used.keys()):
            self.used[variable] = self._index(variable)
        return template

    def _variable(self, name: str) -> str:
        index = self._index(name)
        self.used[variable := f"_cell_{index}"] = index
        return variable

    def _matches(self, name: str) -> list[int]:
        columns, wanted = list(enumerate(self._columns)), folded(name)
        return (
            [index for index, column in columns if column == name]
            or [index for index, column in columns if folded(column) == wanted]
            or [index for index, _ in columns if by_position(index) == wanted]
        )

    def _index(self, name: str) -> int:
        match self._matches(name):
            case []:
                raise UnknownColumn(f"There is no column {name}. {self}")
            case [index]:
                return index
            case several:
                choices = " or ".join(f"{{{{ {by_position(index)} }}}}" for index in several)
                raise ClientError(f"More than one column is called {name}. Write {choices}.")


@lru_cache
def _compile(text: str) -> Template:
    try:
        return Template(text)
    except ValueError as error:
        raise ClientError(f"The prompt has a mistake: {str(error).removeprefix('is not a template: ')}") from None


def _is_only_words(text: str) -> bool:
    """So a column's name, and not an expression such as `a or b`."""
    return bool(re.fullmatch(r"[\w\s-]+", text)) and not {"or", "and", "if"} & set(text.split()[1:-1])
