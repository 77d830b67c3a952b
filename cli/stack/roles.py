"""llmspool's own roles, as child processes."""

import sys
from functools import partial
from pathlib import Path
from typing import Literal

from cli.stack.ports import HOST, answers_ok, free_port
from cli.stack.process import Process

# Without -P, an `app/` or `cli/` in the user's working directory would shadow ours.
LLMSPOOL = [sys.executable, "-P", "-m", "cli"]


class Role(Process):
    """Named KIND-PORT unless given a name, so that copies can share a data folder."""

    def __init__(
        self,
        kind: Literal["api", "relay", "worker"],
        data_dir: Path,
        env: dict[str, str],
        port: int | None = None,
        name: str | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.kind = kind
        self.port = port or free_port()
        command = [*LLMSPOOL, kind, "--host", HOST, "--port", str(self.port)]
        super().__init__(name or f"{kind}-{self.port}", command, data_dir, env, cwd)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def wait_ready(self, timeout: float = 90) -> None:
        self.wait_until(partial(answers_ok, self.port, "/readyz"), timeout)
