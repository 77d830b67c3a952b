"""Installs each program once, into the user's cache folder."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from cli.stack.errors import StackError


def require_local_extra() -> None:
    if not all(find_spec(module) for module in ("filelock", "huggingface_hub", "rattler")):
        raise StackError(
            "Running PostgreSQL, Kafka or a model on this machine needs the `local` extra. "
            "Install llmspool again as 'llmspool[local]'."
        )


def installed(name: str, title: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled by `install` unless an earlier call finished doing so."""
    folder = platformdirs.user_cache_path("llmspool") / name
    finished = folder / ".installed"
    if finished.exists():
        return folder
    require_local_extra()
    from filelock import FileLock

    print(f"Installing {title} into {folder} ...", file=sys.stderr, flush=True)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not finished.exists():
                # Built in place, not renamed into it: conda packages embed their path.
                if folder.exists():
                    shutil.rmtree(folder)
                folder.mkdir()
                install(folder)
                finished.touch()
    except Exception as error:  # the downloaders' errors share no narrower base
        raise StackError(f"Could not install {title}: {error}") from error
    return folder


def conda_prefix(name: str, title: str, spec: str, dependencies: bool = True) -> Path:
    return installed(name, title, lambda folder: asyncio.run(_install_from_conda_forge(spec, folder, dependencies)))


async def _install_from_conda_forge(spec: str, prefix: Path, dependencies: bool) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as scratch:
        gateway = Gateway(cache_dir=Path(scratch, "index"))
        records = await solve(["conda-forge"], [spec], gateway, virtual_packages=VirtualPackage.detect())
        if not dependencies:
            records = [record for record in records if record.name.normalized == spec.split()[0]]
        await install(records, prefix, cache_dir=Path(scratch, "packages"), show_progress=sys.stderr.isatty())
