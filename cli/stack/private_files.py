"""Files that hold secrets."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Replaces the file, all or nothing, with one that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)


def kept_secret(path: Path, fresh: str) -> str:
    """The value kept in `path`; `fresh` becomes that value if there is none yet."""
    if not path.exists():
        write_private(path, fresh)
    return path.read_text().strip()
