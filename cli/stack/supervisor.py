"""Restarts parts that die, and gives up on one that keeps dying."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NoReturn

from cli.stack.process import Process

CHECK_SECONDS = 0.25
MOST_DEATHS_A_MINUTE = 3


def supervise(restarts: Mapping[Process, Callable[[], None]]) -> NoReturn:
    deaths: dict[Process, list[float]] = defaultdict(list)
    while True:
        for process, restart in restarts.items():
            if process.running:
                continue
            now = time.monotonic()
            deaths[process] = [*(death for death in deaths[process] if now - death < 60), now]
            if len(deaths[process]) > MOST_DEATHS_A_MINUTE:
                raise process.failure("keeps exiting")
            print(
                f"{process.name} exited with status {process.returncode}; starting it again. "
                f"Its log is {process.log_path}",
                file=sys.stderr,
            )
            restart()
        time.sleep(CHECK_SECONDS)
