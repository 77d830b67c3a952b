"""JMESPath over records. The library's errors quote the values, so none is passed on."""

from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from llmspool.refusals import FieldError, Invalid

_INTERPRETER = TreeInterpreter()  # `search` would build one for each record.


def check_expression(text: str) -> str:
    """Raises ValueError. The library itself looks a function up only when it is reached."""
    try:
        nodes: list[Any] = [jmespath.compile(text).parsed]
    except JMESPathError as error:
        raise ValueError(f"is not JMESPath: {error}") from None
    for node in nodes:
        nodes += [child for child in node["children"] if isinstance(child, dict)]
        if node["type"] == "function_expression" and not hasattr(Functions, f"_func_{node['value']}"):
            raise ValueError(f"JMESPath has no function {node['value']}()")
    return text


class Expression:
    def __init__(self, setting: str, text: str) -> None:
        self.setting = setting
        self._tree = jmespath.compile(text).parsed

    def __call__(self, fields: Any) -> Any:
        try:
            return _INTERPRETER.visit(self._tree, fields)
        except JMESPathTypeError as error:
            problem = f"{error.function_name}() needs {' or '.join(error.expected_types)}, which this record lacks"
        except (JMESPathError, TypeError, ValueError):
            problem = "cannot be evaluated on this record"
        raise Invalid(FieldError(self.setting, problem))

    def holds(self, fields: Any) -> bool:
        found = self(fields)
        return bool(found) or (found == 0 and found is not False)
