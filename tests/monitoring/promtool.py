"""promtool, from the PATH or else from Debian. conda-forge's prometheus package leaves it out."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from cli.stack.installs import installed

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"


def promtool(*arguments, stdin=None):
    done = subprocess.run([_program(), *arguments], cwd=MONITORING, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@cache
def _program():
    if found := shutil.which("promtool"):
        return found
    if not shutil.which("apt-get"):
        pytest.skip("promtool is not on the PATH, and there is no apt-get to fetch it: install Prometheus")
    return installed("promtool", "promtool", _unpack_from_debian) / "promtool"


def _unpack_from_debian(folder):
    """With package lists of its own, so that it needs no root and starts no service."""
    with tempfile.TemporaryDirectory() as scratch:

        def run(*command, check=True):
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
            assert not (check and done.returncode), done.stderr
            return done.returncode == 0

        Path(scratch, "lists", "partial").mkdir(parents=True)
        apt = ["apt-get", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        run(*apt, "-oAcquire::Languages=none", "update", check=False)  # Only one of the sources has to answer.
        if not run(*apt, "download", "promtool", check=False):  # Up to Debian 12, it comes with the server.
            run(*apt, "download", "prometheus")
        run("dpkg-deb", "--extract", next(Path(scratch).glob("*.deb")), "files")
        shutil.move(Path(scratch, "files/usr/bin/promtool"), folder)
