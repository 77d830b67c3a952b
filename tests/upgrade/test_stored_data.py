"""What a released version stored opens whole. Each file holds every row, and the tasks as that version showed them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from alembic import command

from llmspool.db.migrate import alembic_config, migrate_database
from llmspool.db.schema import REQUIRED_REVISION
from tests.harness import eventually

KEYS = {"api_key": "key-of-the-released-data", "admin_key": "admin-of-the-released-data"}


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("revision_*.json")), ids=lambda path: path.stem)
def test_stored_tasks_read_the_same_and_the_unfinished_end(deploy, scripted, path):
    stored = json.loads(path.read_text())
    spool = deploy(migrate=False, topic_prefix="released", lease_seconds=1.5, retention_days=36_500, **KEYS)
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
    if "batches" in stored["tables"]:
        check_threads_batches_and_events(spool, scripted, tasks)


def check_threads_batches_and_events(spool, scripted, tasks):
    assert spool.api.wait(tasks["second turn"])["status"] == "succeeded"
    assert "first turn" in scripted.calls("second turn")[-1]["body"]
    [batch] = eventually(lambda: [each for each in spool.api.get("/v1/batches").json()["data"] if each["completed_at"]])
    assert spool.api.get(f"/v1/files/{batch['output_file_id']}/content").text.count('"status_code":200') == 2
    messages = eventually(lambda: len(found := spool.messages(spool.topics.results)) >= 3 and found)
    events = {(each.key(), (event := json.loads(each.value()))["type"], event.get("pipeline")) for each in messages}
    assert events == {
        (b"announced", "task.succeeded", None),
        (b"a key", "task.succeeded", "triage"),
        (b"a key", "task.decision", "triage"),
    }


def test_a_migration_gives_way_to_a_running_transaction_rather_than_deadlock(deploy):
    spool = deploy(migrate=False)
    spool.create_database()
    command.upgrade(alembic_config(spool.settings), "0001")
    with ThreadPoolExecutor() as threads:
        with psycopg.connect(spool.database_url) as settling:
            settling.execute("DELETE FROM llmspool.task_results")
            migration = threads.submit(migrate_database, spool.settings)
            eventually(
                lambda: spool.count("pg_stat_activity", "datname = current_database() AND wait_event = 'relation'")
            )
            settling.execute("DELETE FROM llmspool.deliveries; DELETE FROM llmspool.tasks")
        migration.result()
    assert spool.sql("SELECT * FROM alembic_version") == [(REQUIRED_REVISION,)]
