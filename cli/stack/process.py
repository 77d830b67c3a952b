"""A child program that has a log, and that does not outlive this process."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from cli.stack.errors import StackError
from cli.stack.identity import find_process, identify
from cli.stack.ports import free_port

__all__ = ["Process", "StackError", "end_leftovers", "free_port"]

POLL_SECONDS = 0.05


class Process:
    """Logs to `logs/NAME.log` and is recorded in `run/NAME.json`, under `data_dir`. May be started again."""

    stop_signal = signal.SIGTERM
    orphan_signal = signal.SIGKILL  # sent when this process dies without stopping the child

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        data_dir: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self.command = command
        self.env = dict(env or {})
        self.log_path = data_dir.absolute() / "logs" / f"{name}.log"
        self._record_path = data_dir.absolute() / "run" / f"{name}.json"
        self.cwd = cwd
        self._log_offset = 0
        self._child: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._started.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def returncode(self) -> int | None:
        return self._started.poll()

    def start(self) -> None:
        """Starts the program unless it is running. Does not wait for it."""
        if self.running:
            return
        self._clean_up()
        self.end_leftover()
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self._record_path.parent.mkdir(exist_ok=True)
        with self.log_path.open("ab") as log:
            self._log_offset = log.tell()
            try:
                self._child = self.spawn(log)
            except OSError as error:
                raise StackError(f"Cannot start {self.name}: {error}") from error
        # However this process dies, the pipe closes, and the shell signals the child's group.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -{self.orphan_signal.value} 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            process_group=self.pid,
        )
        self._record_path.write_text(json.dumps({"child": identify(self.pid), "parent": identify(os.getpid())}))

    def spawn(self, log: IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | self.env,
            cwd=self.cwd,
            process_group=0,  # out of reach of the terminal's Ctrl-C
        )

    def run(self) -> None:
        """Runs a program that ends by itself, and raises if it fails."""
        try:
            self.start()
            if self.wait() != 0:
                raise self.failure("failed")
        finally:
            self.kill()

    def wait(self, timeout: float | None = None) -> int:
        return self._started.wait(timeout)

    def wait_until(self, ready: Callable[[], bool], timeout: float = 90) -> None:
        deadline = time.monotonic() + timeout
        while self.running:
            if ready():
                return
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout:g} s")
            time.sleep(POLL_SECONDS)
        raise self.failure(f"exited with status {self.returncode}")

    def send_signal(self, sig: int) -> None:
        self._started.send_signal(sig)

    def stop(self, timeout: float = 30) -> None:
        """Asks the program to end, and kills it after `timeout` seconds."""
        try:
            if self.running:
                self.send_signal(self.stop_signal)
                self.send_signal(signal.SIGCONT)  # a frozen program cannot answer
                with suppress(subprocess.TimeoutExpired):
                    self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """Sends SIGKILL to the program and its descendants, and returns when they are gone."""
        if self.running:
            _kill_tree(psutil.Process(self.pid))
            self.wait()
        self._clean_up()

    def end_leftover(self) -> None:
        """Kills the copy that an earlier parent left behind, if there is one."""
        _end_leftover(self._record_path)

    def failure(self, what_happened: str) -> StackError:
        with self.log_path.open("rb") as log:
            log.seek(max(self._log_offset, self.log_path.stat().st_size - 4000))
            lines = log.read().decode(errors="replace").splitlines()[-15:]
        tail = "".join(f"\n    {line}" for line in lines)
        return StackError(f"{self.name} {what_happened}. Its log is {self.log_path}{tail}")

    @property
    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise StackError(f"{self.name} has not been started.")
        return self._child

    def _clean_up(self) -> None:
        if watchdog := self._watchdog:
            self._watchdog = None
            watchdog.communicate()  # closing its pipe also ends whatever the child left in its group
            self._record_path.unlink(missing_ok=True)


def end_leftovers(data_dir: Path) -> None:
    """Kills whatever an earlier parent left running on this data."""
    for record_path in (data_dir / "run").glob("*.json"):
        _end_leftover(record_path)


def _end_leftover(record_path: Path) -> None:
    try:
        record = json.loads(record_path.read_text())
    except (FileNotFoundError, ValueError):
        return
    if leftover := find_process(record["child"]):
        if parent := find_process(record["parent"]):
            raise StackError(f"{record_path.stem} is already running on this data, under process {parent.pid}.")
        _kill_tree(leftover)
    record_path.unlink()


def _kill_tree(root: psutil.Process) -> None:
    family = [root]
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # or it could start a child that the list misses
        family += root.children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            # A zombie keeps its files and ports until its last thread has gone.
            while member.is_running() and (member.status() != psutil.STATUS_ZOMBIE or member.num_threads() > 1):
                time.sleep(POLL_SECONDS / 10)
