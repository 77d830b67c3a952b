"""One record as a pipeline's expressions and templates see it, with redaction between it and all that is kept."""

import hmac
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from llmspool.pipelines.expressions import Expression
from llmspool.pipelines.formats import as_text
from llmspool.pipelines.records import Record
from llmspool.refusals import FieldError, Invalid

if TYPE_CHECKING:
    from llmspool.pipelines.redaction import Redactor

KAFKA = "_kafka"
MAX_LABEL = 255
_TELLING_LENGTH = 4  # A hidden value shorter than this is in a key only by chance.


def kafka_fields(record: Record) -> dict[str, Any]:
    headers = {name: value and value.decode(errors="replace") for name, value in record.headers.items()}
    return asdict(record.origin) | {"key": _key_text(record), "headers": headers, "timestamp": record.timestamp}


def _key_text(record: Record) -> str | None:
    return record.key.decode(errors="backslashreplace") if record.key else None


class RecordView:
    """A key that redaction would change becomes a pseudonym. As `[email]`, all customers would share one thread."""

    def __init__(self, record: Record, raw: dict[str, Any], redactor: "Redactor | None", secret: bytes) -> None:
        self._raw, self._redactor, self._secret = raw, redactor, secret
        self.fields, hidden = redactor.hide_fields(raw) if redactor else (raw, [])  # Still to be scrubbed.
        self.key = key = _key_text(record)
        if key is None:
            return
        kafka = self.fields.get(KAFKA, {"key": key})
        named = not isinstance(kafka, dict) or kafka.get("key") != key
        self.key = self._safe(
            key, named or any(each == key or (len(each) >= _TELLING_LENGTH and each in key) for each in hidden)
        )
        if self.key != key and KAFKA in self.fields and not named:
            self.fields = self.fields | {KAFKA: kafka | {"key": self.key}}

    def scrub(self, value: Any) -> Any:
        return self._redactor.scrub(value) if self._redactor else value

    def label(self, expression: Expression | None, *, required: bool = False) -> str | None:
        if expression is None:
            return None
        if (found := expression(self._raw)) is None and required:
            raise Invalid(FieldError(expression.setting, "finds nothing in this record"))
        try:
            is_hidden = self.fields is not self._raw and expression(self.fields) != found
        except Invalid:
            is_hidden = True
        return self._safe(text, is_hidden) if (text := as_text(found)) else None

    def _safe(self, text: str, is_hidden: bool) -> str:
        if is_hidden or len(text) > MAX_LABEL or "\0" in text or self.scrub(text) != text:
            # In letters alone, so that no further step takes it for a number to redact.
            return "anon-" + hmac.digest(self._secret, text.encode(), "sha256")[:16].hex().translate(_AS_LETTERS)
        return text


_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
