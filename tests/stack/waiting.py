import time
from contextlib import suppress

import psutil


def wait_until_gone(processes, timeout=30):
    deadline = time.monotonic() + timeout
    while alive := [process for process in processes if _is_alive(process)]:
        assert time.monotonic() < deadline, f"still running: {alive}"
        time.sleep(0.02)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
