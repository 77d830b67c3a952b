"""The `.env` that `up` writes into its data folder, readable by a shell and by dotenv."""

import shlex
from pathlib import Path

from cli.stack.errors import StackError
from cli.stack.private_files import write_private

HEADER = "# Written by `llmspool up` at each start. Edits are lost.\n"


def write_env_file(path: Path, settings: dict[str, str]) -> None:
    lines = [f"{name}={shlex.quote(value)}\n" for name, value in settings.items()]
    write_private(path, HEADER + "".join(lines))


def read_env_file(path: Path) -> dict[str, str]:
    """Empty if there is no such file. Raises if the file is somebody else's."""
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return {}
    if not text.startswith(HEADER):
        raise StackError(f"`llmspool up` would overwrite your own {path}. Choose another --data-dir.")
    return dict(assignment.split("=", 1) for assignment in shlex.split(text, comments=True))
