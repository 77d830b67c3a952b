"""How a task wants its result events, beyond their topic. It is stored with the task, as JSON."""

from typing import Any

import orjson
from msgspec import Struct, json, to_builtins


class Route(Struct, array_like=True):
    when: str  # JMESPath, over the validated answer.
    topic: str


class Callback(Struct, omit_defaults=True):
    split: bool = False
    key: str | None = None  # Of the Kafka message.
    routes: tuple[Route, ...] = ()
    carried: dict[str, Any] | None = None  # Further members of the event.

    def dump(self) -> bytes:
        """By the library that writes the events, so that what it cannot write fails now."""
        return orjson.dumps(to_builtins(self))


load_callback = json.Decoder(Callback).decode
