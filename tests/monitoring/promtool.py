"""promtool, from the PATH or else from Debian. conda-forge's prometheus package leaves it out."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from cli.stack.installs import installed
from tests.debian import unpack_first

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
    # Up to Debian 12, it comes with the server.
    root = installed("prometheus", "promtool", lambda folder: unpack_first(folder, "promtool", "prometheus"))
    return root / "usr/bin/promtool"
