import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from cli.stack.identity import identify
from cli.stack.process import Process, StackError, end_leftovers
from tests.stack.waiting import wait_until_gone

PARENT = """
import pathlib, sys
from cli.stack.process import Process
child = Process("sleeper", ["sleep", "600"], pathlib.Path(sys.argv[1]))
child.start()
print(child.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def family(tmp_path):
    """A parent in a process of its own, its child, and the child's watchdog."""
    command = [sys.executable, "-c", PARENT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        [watchdog] = set(psutil.Process(parent.pid).children()) - {child}
        yield parent, child, watchdog


def test_a_child_dies_with_its_killed_parent(family):
    parent, child, watchdog = family
    assert os.getpgid(child.pid) != os.getpgid(parent.pid)  # so Ctrl-C reaches only the parent
    parent.kill()
    wait_until_gone([child, watchdog])


def test_a_leftover_is_killed_but_not_while_its_parent_lives(family, tmp_path):
    parent, child, watchdog = family
    with pytest.raises(StackError, match="sleeper is already running"):
        end_leftovers(tmp_path)
    watchdog.kill()
    wait_until_gone([watchdog])
    parent.kill()
    parent.wait()
    assert child.status() != psutil.STATUS_ZOMBIE
    end_leftovers(tmp_path)
    wait_until_gone([child])


def test_a_program_that_inherited_a_recorded_pid_is_spared(tmp_path):
    stranger = Process("stranger", ["sleep", "600"], tmp_path / "elsewhere")
    stranger.start()
    earlier = identify(stranger.pid) | {"started": 1.0}
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "api.json").write_text(json.dumps({"child": earlier, "parent": earlier}))
    end_leftovers(tmp_path)
    assert stranger.running
    stranger.stop()


def test_stop_kills_a_child_that_ignores_the_request(tmp_path):
    child = Process("stubborn", ["sh", "-c", "trap '' TERM; echo ready; sleep 600"], tmp_path)
    child.start()
    child.wait_until(lambda: "ready" in child.log_path.read_text())
    child.stop(timeout=0.1)
    assert child.returncode == -signal.SIGKILL


def test_an_early_exit_is_reported_with_the_log(tmp_path):
    child = Process("broken", ["sh", "-c", "echo no such table; exit 3"], tmp_path)
    child.start()
    with pytest.raises(StackError, match=r"broken exited with status 3.*broken\.log\s+no such table"):
        child.wait_until(lambda: False)
    child.stop()
