"""Runs the scripted server, and asks it what it saw."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from cli.stack.ports import HOST, answers_ok, free_port
from cli.stack.process import Process


class Scripted(Process):
    """Listens on several ports, each of which counts as a webhook receiver of its own."""

    def __init__(self, data_dir: Path, *, keep_bodies: bool = False, receivers: int = 2) -> None:
        self.ports = [free_port() for _ in range(receivers)]
        mode = "keep-bodies" if keep_bodies else "drop-bodies"
        command = [sys.executable, "-P", "-m", "cli.scripted.server", mode, *map(str, self.ports)]
        super().__init__("scripted", command, data_dir)
        self.base_url = f"http://{HOST}:{self.ports[0]}/v1"
        self._http = httpx.Client(base_url=f"http://{HOST}:{self.ports[0]}/control", trust_env=False, timeout=60)

    def start(self) -> None:
        super().start()
        self.wait_until(partial(answers_ok, self.ports[0], "/control/count"))

    def webhook_url(self, key: str, *script: dict[str, Any], receiver: int = 0) -> str:
        query = f"?script={quote(json.dumps(script))}" if script else ""
        return f"http://{HOST}:{self.ports[receiver]}/hooks/{key}{query}"

    def calls_by_key(self, prefix: str) -> dict[str, list[dict[str, Any]]]:
        calls: dict[str, list[dict[str, Any]]] = self._control("calls", prefix)
        return calls

    def calls(self, prefix: str) -> list[dict[str, Any]]:
        """The model calls whose last message starts so, in order of arrival."""
        calls = [call for calls in self.calls_by_key(prefix).values() for call in calls]
        return sorted(calls, key=lambda call: call["serial"])

    def webhooks(self, prefix: str) -> list[dict[str, Any]]:
        return self.calls(f"/hooks/{prefix}")

    def count(self) -> int:
        return int(self._control("count"))

    def calls_to(self, model: str) -> list[dict[str, Any]]:
        return [call for call in self.calls("") if call["model"] == model]

    def set_rule(self, model: str, **rule: Any) -> None:
        """The fields are those of `Rule`. With none, the model follows each call's script again."""
        self._control("rule", json.dumps([model, rule]))

    def open_gate(self, gate: str) -> None:
        self._control("open", gate)

    def forget(self) -> None:
        self._control("forget")

    def _control(self, action: str, argument: str = "") -> Any:
        return self._http.get(f"/{action}/{quote(argument, safe='')}").raise_for_status().json()
