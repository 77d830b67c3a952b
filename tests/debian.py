"""Debian's packages, unpacked into a folder. With lists and a cache of its own, apt needs no root."""

import tempfile
from pathlib import Path

from cli.stack.process import Process


def unpack(folder, *packages):
    """With whatever they need that this machine lacks."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part in ("lists", "archives"):
            Path(scratch, part, "partial").mkdir(parents=True)
        options = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=true"]
        apt = ["apt-get", "--yes", *(f"--option={option}" for option in options)]
        Process("apt", [*apt, "update"], folder).run()
        download = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
        Process("apt", [*apt, *download, *packages], folder).run()
        for package in Path(scratch, "archives").glob("*.deb"):
            Process("apt", ["dpkg-deb", "--extract", package, folder], folder).run()


def library_path(folder):
    return ":".join(sorted({str(library.parent) for library in folder.glob("**/lib*.so*")}))
