"""Debian's packages, unpacked into a folder. With lists and a cache of its own, apt needs no root."""

import contextlib
import tempfile
from pathlib import Path

from cli.stack.errors import StackError
from cli.stack.process import Process


def unpack(folder, *packages):
    """With whatever they need that this machine lacks."""
    with _apt(folder) as apt:
        apt("install", "--download-only", "--reinstall", "--no-install-recommends", *packages)


def unpack_first(folder, *choices):
    """The first package that exists, without what it depends on."""
    with _apt(folder) as apt:
        for package in choices[:-1]:
            with contextlib.suppress(StackError):
                apt("download", package)
                return
        apt("download", choices[-1])


@contextlib.contextmanager
def _apt(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part in ("lists", "archives"):
            Path(scratch, part, "partial").mkdir(parents=True)
        options = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=true"]
        options += ["Acquire::Languages=none"]

        def apt(*arguments):
            command = ["apt-get", "--yes", *(f"--option={option}" for option in options), *arguments]
            Process("apt", command, folder, cwd=Path(scratch, "archives")).run()

        with contextlib.suppress(StackError):  # Only one of the sources has to answer.
            apt("update")
        yield apt
        for package in Path(scratch, "archives").glob("*.deb"):
            Process("apt", ["dpkg-deb", "--extract", package, folder], folder).run()


def library_path(folder):
    return ":".join(sorted({str(library.parent) for library in folder.glob("**/lib*.so*")}))
