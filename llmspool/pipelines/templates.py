"""Prompt templates: Jinja in its sandbox. What a record holds is put in as text, and never read as a template."""

from collections.abc import Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from llmspool.pipelines.formats import as_json, as_text
from llmspool.refusals import FieldError, Invalid
from llmspool.settings.pipelines import Keep, PromptSettings

CUT = "[…]"


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the field, where there is one, and not the method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


class Template:
    def __init__(self, text: str, limit: int | None = None, keep: Keep = "start") -> None:
        """Raises ValueError."""
        self._limit, self._keep = limit, keep
        sandbox = _Sandbox(undefined=StrictUndefined, finalize=self._insert, trim_blocks=True, lstrip_blocks=True)
        sandbox.globals.clear()  # Or a missing field called `namespace` or `range` would not be missing.
        sandbox.filters["tojson"] = lambda value: as_json(_defined(value))  # Jinja's own escapes for HTML.
        try:
            tree = sandbox.parse(text)
            self.names = meta.find_undeclared_variables(tree)
            self._template = sandbox.from_string(text)
            self._template.globals = {}  # Jinja's own is an empty ChainMap, which takes longer than a short template.
        except TemplateSyntaxError as error:
            raise ValueError(f"is not a template: line {error.lineno}: {error.message}") from None
        if tree.find((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):  # type: ignore[arg-type]
            raise ValueError("a template cannot include another")

    def render(self, setting: str, values: Mapping[str, Any]) -> str:
        try:
            return self._template.render(values)
        except UndefinedError as error:
            problem = f"the record lacks what the template needs: {str(error)[:200]}"
        except SecurityError:
            problem = "the template does what its sandbox forbids"
        except (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
            problem = f"the template fails on this record, with a {type(error).__name__}"
        raise Invalid(FieldError(setting, problem))

    def _insert(self, value: Any) -> str:
        text = value if type(value) is str else as_text(_defined(value))
        if self._limit is None or len(text) <= self._limit:
            return text
        head = {"start": self._limit, "end": 0, "both": self._limit // 2}[self._keep]
        return text[:head] + CUT + text[len(text) - self._limit + head :]


def _defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if callable(value):
        raise UndefinedError(f"there is no field {getattr(value, '__name__', '')!r}")
    return value


class Prompt:
    def __init__(self, config: PromptSettings) -> None:
        self._user = Template(config.prompt, config.truncate, config.truncate_keep)
        self._system = Template(config.system, config.truncate, config.truncate_keep) if config.system else None
        self.names = self._user.names | (self._system.names if self._system else set())

    def fill(self, values: Mapping[str, Any], images: list[str]) -> dict[str, Any]:
        """The `prompt` or the `messages` of a submission."""
        text = self._user.render("prompt", values)
        if not images and (not text or text.isspace()):
            raise Invalid(FieldError("prompt", "is empty for this record"))
        if not (images or self._system):
            return {"prompt": text}
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in images]
        user = {"role": "user", "content": [{"type": "text", "text": text}, *parts] if images else text}
        system = [{"role": "system", "content": self._system.render("system", values)}] if self._system else []
        return {"messages": [*system, user]}
