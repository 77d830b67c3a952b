import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from pydantic import SecretStr

from cli.stack.throwaway import KINDS
from llmspool.db.database import Database
from llmspool.db.signals import Signal, hint
from llmspool.runtime.loops import in_background
from tests.company.pgbouncer import POOL_SIZE, PgBouncer
from tests.conftest import started
from tests.harness import eventually, task_body, unique


@pytest.fixture(scope="module")
def pooler(data_dir, postgres):
    with started(PgBouncer(data_dir, postgres)) as pooler:
        yield pooler


def left_on_server_connections(url):
    """Open transactions take the whole pool, one server connection each."""
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(psycopg.connect(url)) for _ in range(POOL_SIZE)]
        query = """
            SELECT pg_listening_channels() UNION ALL SELECT name FROM pg_prepared_statements
            UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
            UNION ALL SELECT name FROM pg_settings
            WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
        """
        return [row for connection in connections for row in connection.execute(query)]


def test_everything_works_through_pgbouncer_and_leaves_nothing_on_its_connections(deploy, pooler, scripted):
    spool = deploy(migrate=False, lease_seconds=6)
    spool.create_database()
    url = pooler.pooled(spool.database_url)
    with ThreadPoolExecutor() as pool:
        migrations = [pool.submit(spool.command, "migrate", database_url=url) for _ in range(2)]
    assert [each.result().returncode for each in migrations] == [0, 0]
    [api] = spool.start("api", database_url=url)
    lost = spool.api.submit()
    spool.sql("DELETE FROM outbox")
    spool.start(*KINDS[1:], database_url=url)

    key = unique()
    hook = scripted.webhook_url(key)
    spool.api.submit_many([task_body({"status": 500}, {}, webhook_url=hook) for _ in range(100)])
    keyed = [{"json": task_body(), "headers": {"prefer": "wait=50", "idempotency-key": unique()}} for _ in range(20)]
    with ThreadPoolExecutor(len(keyed)) as pool:  # More waiting clients than server connections.
        waited = list(pool.map(lambda request: spool.api.expect(200, "POST", "/tasks", **request), keyed))
    assert {task["status"] for task in waited} == {"succeeded"}
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'") == 100)

    running = spool.api.submit({"gate": key}, prompt=key)
    eventually(lambda: scripted.calls(key))
    assert spool.api.expect(200, "POST", f"/tasks/{running['id']}/cancel")["status"] == "cancelled"
    eventually(lambda: scripted.calls(key)[0].get("abandoned"))
    assert spool.api.wait(lost)["status"] == "succeeded"

    assert left_on_server_connections(url) == []
    assert "LLMSPOOL_DATABASE_LISTEN_URL" in api.log_path.read_text()
    assert [
        line for kind in KINDS for line in spool.logs(kind, "step failed") if "Kafka" not in line["exception"]
    ] == []

    pooler.kill()
    assert spool.api.post("/tasks", json=task_body()).status_code == 503
    pooler.start()
    assert spool.api.run()["status"] == "succeeded"


async def test_signals_sent_through_the_pooler_arrive_on_the_listen_url(deploy, pooler):
    spool = deploy(migrate=False)
    spool.create_database()
    urls = {"database_url": pooler.pooled(spool.database_url), "database_listen_url": spool.database_url}
    db = Database(spool.settings.model_copy(update={name: SecretStr(url) for name, url in urls.items()}))
    heard, job_id = [], unique()
    async with contextlib.aclosing(db), in_background(db.signals.listen({Signal.TASKS_ENDED: heard.extend})):
        while not heard:  # Until the listener is connected, signals are lost.
            db.signals.send(Signal.TASKS_ENDED, [job_id])
            await db.signals.flush()
            await asyncio.sleep(0.02)
    assert set(heard) == {hint(job_id)}
