"""Names a process in a way that survives in a file: a pid alone may since have gone to another program."""

from contextlib import suppress
from typing import TypedDict

import psutil

CLOCK_SLACK_SECONDS = 2  # start times derive from the boot time, which moves when the clock is corrected


class Identity(TypedDict):
    pid: int
    started: float


def identify(pid: int) -> Identity:
    return {"pid": pid, "started": psutil.Process(pid).create_time()}


def find_process(identity: Identity) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(identity["pid"])
        same = abs(process.create_time() - identity["started"]) < CLOCK_SLACK_SECONDS
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
