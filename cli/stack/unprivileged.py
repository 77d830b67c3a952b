"""Lets root run PostgreSQL, which refuses to be root, from folders that only root may enter."""

import os
import pwd
import re
import shutil
from pathlib import Path

from cli.stack.errors import StackError

USER = "nobody"
CAP_DAC_READ_SEARCH = 2


def hand_over(path: Path) -> None:
    """Gives one of our own files or folders to the user that `command_prefix` becomes."""
    if os.geteuid() == 0:
        user = pwd.getpwnam(USER)
        os.chown(path, user.pw_uid, user.pw_gid)


def command_prefix() -> list[str]:
    """Drops root but keeps one capability, to pass through closed folders without opening them to others."""
    if os.geteuid() != 0:
        return []
    setpriv = shutil.which("setpriv")
    if setpriv is None:
        raise StackError(
            "PostgreSQL does not run as root. Run this as an ordinary user, or install setpriv (util-linux)."
        )
    user = pwd.getpwnam(USER)
    # Docker withholds the read-only capability by default, and grants the wider one.
    capability = "dac_read_search" if _holds(CAP_DAC_READ_SEARCH) else "dac_override"
    return [
        setpriv,
        f"--reuid={user.pw_uid}",
        f"--regid={user.pw_gid}",
        "--clear-groups",
        "--no-new-privs",
        f"--inh-caps=+{capability}",
        f"--ambient-caps=+{capability}",
        "--securebits=+no_setuid_fixup",  # or access(2), which PostgreSQL calls, ignores the capability
    ]


def _holds(capability: int) -> bool:
    mask = re.findall(r"^CapEff:\s+(\w+)", Path("/proc/self/status").read_text(), re.MULTILINE)[0]
    return bool(int(mask, 16) >> capability & 1)
