"""A headless Chromium. conda-forge has none, so it is the one on PATH, or else Debian's, unpacked into the cache."""

import os
import platform
import shutil

import pytest

from cli.stack.installs import installed
from tests.debian import library_path, unpack

PROGRAMS = ("chromium-headless-shell", "chromium", "google-chrome", "chromium-browser")
PACKAGES = ("chromium-headless-shell", "chromium-common", "fonts-dejavu-core")
FONTS = "<fontconfig><dir>{0}/usr/share/fonts</dir><cachedir>{0}/fonts</cachedir></fontconfig>"


def launch_options():
    if on_path := next(filter(None, map(shutil.which, PROGRAMS)), None):
        return {"executable_path": on_path}
    if not shutil.which("apt-get") or platform.freedesktop_os_release()["ID"] != "debian":  # Ubuntu's is a snap.
        pytest.skip("needs Chromium or Chrome on PATH, or Debian's apt to fetch it")
    root = installed("chromium", "Chromium", _install)
    env = os.environ | {"LD_LIBRARY_PATH": library_path(root), "FONTCONFIG_FILE": str(root / "fonts.conf")}
    return {"executable_path": root / "usr/lib/chromium/chromium-headless-shell", "env": env}


def _install(folder):
    unpack(folder, *PACKAGES)
    (folder / "fonts.conf").write_text(FONTS.format(folder))
