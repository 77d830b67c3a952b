"""Turns a row into a line of a batch."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cli.client import ClientError
from cli.run.prompt import Prompt
from cli.run.server import Json
from cli.tables.table import Row
from llmspool.models.prices import BYTES_PER_TOKEN
from llmspool.tasks.admission import IMAGE_TOKENS

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"
BATCH_FILE_KEYS = {"custom_id", "body"}
_INLINE_IMAGE = re.compile(rb'"data:image/[^"]*')


class Request(NamedTuple):
    key: str
    endpoint: str
    model: str
    tokens: int
    cap: int | None
    line: bytes


class UnknownModel(ClientError, ValueError):
    """Fails only its row, if a line of a batch file names it."""


def choose_model(models: Sequence[Json], asked: str | None) -> Json:
    if asked is None:
        matching = [each for each in models if each["default"]] or models
    else:
        matching = [each for each in models if each["id"] == asked]
        matching = matching or [each for each in models if each["name"] == asked]
    if len(matching) != 1:
        problem = f"There is no model {asked}" if asked else "There is no default model"
        raise UnknownModel(f"{problem}. Choose one with --model: {', '.join(each['id'] for each in models)}.")
    return matching[0]


class FromPrompt:
    """Rows that make the same prompt share one call."""

    def __init__(self, prompt: Prompt, columns: Sequence[str], model: Json, options: Json) -> None:
        self._messages, self._model, self._options = prompt.for_columns(columns), model, options

    def __call__(self, row: Row) -> Request:
        return _request(CHAT, self._model, {"messages": self._messages(row.cells)} | self._options)


class FromBatchFile:
    """A line goes as it is, but for the options given."""

    def __init__(self, models: Sequence[Json], model: str | None, options: Json) -> None:
        self._models, self._options = models, options
        self._model = None if model is None else choose_model(models, model)

    def __call__(self, row: Row) -> Request:
        match json.loads(row.source or ""):
            case {"custom_id": str(custom_id), "url": url, "body": dict(body)} if url in (CHAT, EMBEDDINGS):
                if body.get("stream"):
                    raise ValueError("body.stream: a batch cannot stream")
                model = self._model or choose_model(self._models, body.get("model"))
                if "max_tokens" in self._options:
                    body.pop("max_completion_tokens", None)
                return _request(url, model, body | (self._options if url == CHAT else {}), custom_id)
        raise ValueError(f"A line needs a custom_id, a body, and a url of {CHAT} or {EMBEDDINGS}.")


def _request(endpoint: str, model: Json, body: Json, distinction: str = "") -> Request:
    text = _json(body | {"model": model["id"]})
    # The provider's name is part of it, since `default` may be another model tomorrow.
    key = hashlib.sha256(_json([endpoint, model["name"], distinction]) + text).hexdigest()[:32]
    line = b'{"custom_id":"%b","method":"POST","url":"%b","body":%b}\n' % (key.encode(), endpoint.encode(), text)
    cap = body.get("max_completion_tokens") or body.get("max_tokens") or model["max_tokens"]
    cap = 0 if endpoint == EMBEDDINGS else cap if isinstance(cap, int) and 0 < cap < 2**31 else None
    return Request(key, endpoint, model["id"], _tokens(text), cap, line)


def _tokens(text: bytes) -> int:
    """An image costs about the same whatever its bytes."""
    rest, images = _INLINE_IMAGE.subn(b"", text)
    return len(rest) // BYTES_PER_TOKEN + 1 + images * IMAGE_TOKENS


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode(errors="replace")
