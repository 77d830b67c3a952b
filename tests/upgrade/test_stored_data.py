"""What a released version stored opens whole. Each file holds every row, and the tasks as that version showed them."""

import json
from pathlib import Path

import pytest
from alembic import command

from llmspool.db.migrate import alembic_config

KEYS = {"api_key": "key-of-the-released-data", "admin_key": "admin-of-the-released-data"}


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("revision_*.json")), ids=lambda path: path.stem)
def test_stored_tasks_read_the_same_and_the_unfinished_end(deploy, scripted, path):
    stored = json.loads(path.read_text())
    spool = deploy(migrate=False, topic_prefix="released", lease_seconds=1.5, **KEYS)
    spool.create_database()
    command.upgrade(alembic_config(spool.settings), path.stem.removeprefix("revision_"))
    for table, rows in stored["tables"].items():
        spool.sql(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", json.dumps(rows))
    assert spool.command("migrate").returncode == 0
    spool.start("api")

    for task in stored["tasks"]:
        assert spool.admin.read(task).items() >= task.items()
    tasks = {task["external_id"]: task for task in stored["tasks"]}
    [delivery] = spool.api.webhooks(tasks["done"])
    again = {"prompt": "done 漢\0", "metadata": {"a": [1]}, "external_id": "done", "webhook_url": delivery["url"]}
    assert spool.api.submit(**again, idempotency_key="done")["id"] == tasks["done"]["id"]
    assert spool.admin.get("/admin/tenants/support").json()["callback_topics"] == ["answers"]

    spool.start("relay", "worker")
    spool.api.expect(200, "POST", f"/tasks/{tasks['dead']['id']}/requeue")
    assert spool.api.wait(tasks["queued"])["status"] == "succeeded"
    assert spool.api.wait(tasks["dead"])["run"] == 2
    scripted.open_gate("released")
    assert spool.api.wait(tasks["running"])["status"] == "succeeded"
    assert spool.api.outcomes(tasks["running"]) == ["lost", "succeeded"]
