"""Runs `llmspool` in a fork of a process that has imported it already, which saves a second each time.

The drill's tests and those of `up` start it as a user does.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import time

from cli.stack.roles import LLMSPOOL, Role

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "cli.main", "cli.client", "app.main", "relay.main", "worker.main"])


def _run(arguments, env, cwd, streams):
    os.setpgid(0, 0)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["llmspool", *map(str, arguments)]
    from cli.main import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without.


class Fork:
    """As much of Popen as is needed. `streams` are the paths of its input, output and errors."""

    def __init__(self, arguments, env, cwd, streams):
        self._process = _CONTEXT.Process(target=_run, args=(list(arguments), dict(env), cwd, streams))
        self._process.start()
        self.pid = self._process.pid
        while self.poll() is None and os.getpgid(self.pid) != self.pid:
            time.sleep(0.002)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("llmspool", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


class ForkedRole(Role):
    def spawn(self, log):
        if self.command[: len(LLMSPOOL)] != LLMSPOOL:
            return super().spawn(log)
        streams = os.devnull, self.log_path, self.log_path
        return Fork(self.command[len(LLMSPOOL) :], os.environ | self.env, self.cwd, streams)
