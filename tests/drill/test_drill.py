import json
import os
import shutil
import socket
import subprocess

import pytest

from cli.stack.roles import LLMSPOOL

pytestmark = pytest.mark.timeout(400)


def drill(tmp_path, *arguments, env=None):
    done = subprocess.run(
        [*LLMSPOOL, "drill", "--quick", "--seed", "1", "--json", *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)} | (env or {}),
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_short_drill_loses_nothing_and_touches_no_configured_deployment(tmp_path):
    faults = "kill-worker,crash-postgresql,cut-mid-commit,kill-one-broker,recreate-topic"
    with socket.create_server(("127.0.0.1", 0)) as configured:
        address = f"127.0.0.1:{configured.getsockname()[1]}"
        (tmp_path / ".env").write_text(f"LLMSPOOL_DATABASE_URL=postgresql://{address}/db\n")
        env = {"LLMSPOOL_KAFKA__BOOTSTRAP_SERVERS": address, "MODEL_BASE_URL": f"http://{address}/v1"}
        status, report = drill(tmp_path, "--tasks", "1000", "--only", faults, env=env)
        configured.setblocking(False)
        with pytest.raises(BlockingIOError):
            configured.accept()
    assert (status, report["violations"]) == (0, [])
    assert report["totals"]["ended"] == report["totals"]["accepted"] >= 1000
    assert sorted(each["fault"] for each in report["rounds"]) == sorted(faults.split(","))
    assert list(tmp_path.glob("llmspool-drill-*")) == []


def test_with_a_safeguard_removed_the_drill_reports_the_loss(tmp_path):
    status, report = drill(tmp_path, "--tasks", "100", "--without", "lost-message-sweep", "--patience", "15")
    assert status == 1
    assert report["totals"]["lost"] >= 20
    [kept] = tmp_path.glob("llmspool-drill-*")
    shutil.rmtree(kept)
