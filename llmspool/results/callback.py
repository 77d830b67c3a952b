"""How a task wants its result events, beyond their topic. It is stored with the task, as JSON."""

from typing import Any, NamedTuple

import orjson


class Route(NamedTuple):
    when: str  # JMESPath, over the validated answer.
    topic: str


class Callback(NamedTuple):
    split: bool = False
    key: str | None = None  # Of the Kafka message.
    routes: tuple[Route, ...] = ()
    carried: dict[str, Any] | None = None  # Further members of the event.

    def dump(self) -> bytes:
        return orjson.dumps({name: value for name, value in self._asdict().items() if value}, default=tuple)

    @classmethod
    def load(cls, stored: bytes) -> "Callback":
        fields = orjson.loads(stored)
        return cls(**fields | {"routes": tuple(map(Route._make, fields.get("routes", ())))})
