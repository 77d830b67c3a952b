"""What a fault is, and what it has to work with."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from cli.drill.arena import Arena, Timing
from cli.drill.clients import Body, Clients
from cli.stack.roles import Role
from cli.stack.throwaway import Kind


@dataclass
class Scene:
    arena: Arena
    clients: Clients
    chance: random.Random
    prefix: str  # Starts the key of each task sent during this fault.
    struck_at: float = 0
    meant_to_fail: set[str] = field(default_factory=set)
    violations: list[str] = field(default_factory=list)

    def any_role(self, kind: Kind) -> Role:
        return self.chance.choice(self.arena.roles[kind])

    def pause(self, shortest: float, longest: float) -> None:
        time.sleep(self.chance.uniform(shortest, longest))

    def submit(self, label: str, count: int, *script: Body) -> list[str]:
        """Sends further tasks now, and returns their ids."""
        keys = [f"{self.prefix}{label}-{number}." for number in range(count)]
        for start in range(0, count, 500):
            self.clients.send([self.clients.body(key, self.chance, script) for key in keys[start : start + 500]])
        return [self.clients.accepted[key] for key in keys]


class Fault(NamedTuple):
    name: str
    inject: Callable[[Scene], None]  # Returns once what it broke is back.
    may_repeat_calls: bool = False
    # Tasks keep coming for this long.
    seconds: Callable[[Timing], float] = lambda _timing: 4
    # Those that take minutes are run once, and not drawn again.
    once: bool = False
