"""Lets the client commands find this user's running `up`, whatever its data folder."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from cli.stack.env_file import read_env_file
from cli.stack.errors import StackError
from cli.stack.identity import find_process, identify
from cli.stack.private_files import write_private


def running_settings() -> dict[str, str]:
    """The `.env` values of the `up` that was started last and still runs; empty when none does."""
    running = []
    for path in _notices().glob("*.json"):
        with suppress(OSError, ValueError, StackError):
            notice = json.loads(path.read_text())
            if find_process(notice["process"]):
                running.append((notice["process"]["started"], read_env_file(Path(notice["env_file"]))))
            else:
                path.unlink()
    return max(running, key=lambda found: found[0])[1] if running else {}


@contextmanager
def announced(env_file: Path) -> Iterator[None]:
    path = _notices() / f"{os.getpid()}.json"
    write_private(path, json.dumps({"process": identify(os.getpid()), "env_file": str(env_file)}))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _notices() -> Path:
    return platformdirs.user_state_path("llmspool") / "running"
