import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg

from cli.stack.postgres import Postgres
from cli.stack.throwaway import KINDS
from llmspool.tenants.load import UNFINISHED
from llmspool.tenants.manage import read_tenant
from tests.conftest import started
from tests.harness import eventually, task_body, unique
from tests.verbs import submit_tasks


def test_the_cap_holds_under_concurrency_across_apis_and_spares_other_tenants(deploy):
    spool = deploy("api", "api")
    tenant, urls = spool.new_tenant(max_unfinished=10), [role.url for role in spool.running("api")]
    eventually(lambda: tenant.get(f"{urls[1]}/tenant").status_code == 200)
    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(lambda n: tenant.post(f"{urls[n % 2]}/tasks", json=task_body()), range(80)))
    assert Counter(answer.status_code for answer in answers) == {202: 10, 429: 70}
    assert {answer.headers.get("retry-after") for answer in answers} == {None, "5"}
    assert tenant.get("/tenant").json()["unfinished"] == 10
    spool.api.submit()


def test_one_tenants_lock_keeps_no_other_from_submitting(shared, api):
    capped = shared.new_tenant(max_unfinished=10)
    with ThreadPoolExecutor() as pool, psycopg.connect(shared.database_url) as session:
        session.execute("SELECT FROM llmspool.tenants WHERE name = %s FOR UPDATE", [capped.tenant])
        blocked = pool.submit(capped.submit)
        eventually(
            lambda: shared.count("pg_stat_activity", "datname = current_database() AND wait_event_type = 'Lock'")
        )
        api.submit()
        assert not blocked.done()
    assert blocked.result()["status"] == "queued"


def test_at_the_cap_a_resend_still_gets_its_task_and_a_bulk_or_requeue_waits_for_room(shared):
    tenant = shared.new_tenant(max_unfinished=2)
    failed = [tenant.run({"status": 400}, {"gate": unique()}) for _ in range(2)]
    body = task_body({"gate": unique()}, idempotency_key="k")
    first = tenant.expect(202, "POST", "/tasks", json=body)
    refused = tenant.expect(429, "POST", "/tasks/bulk", json={"tasks": [task_body(idempotency_key="j"), task_body()]})
    assert "room for 1" in refused["detail"]
    for dry_run in (True, False):
        tally = tenant.expect(200, "POST", "/dead-letters/requeue", json={"dry_run": dry_run})
        assert (tally["count"], tally["passed_over"]) == (1, 1)

    assert tenant.expect(202, "POST", "/tasks", json=body)["id"] == first["id"]
    shared.admin.expect(429, "POST", f"/admin/dead-letters/{failed[1]['id']}/requeue")
    tenant.expect(200, "POST", f"/tasks/{first['id']}/cancel")
    tenant.expect(204, "DELETE", f"/tasks/{failed[0]['id']}")
    assert tenant.get("/tenant").json()["unfinished"] == 0
    assert tenant.run(idempotency_key="j")["status"] == "succeeded"


async def test_the_counts_of_closed_connections_are_folded_without_loss(spool):
    await submit_tasks(spool, 3)
    spool.sql("INSERT INTO unfinished_counts VALUES ('default', -1, 7), ('default', -2, -2)")
    await UNFINISHED.fold(spool.db)
    assert spool.sql("SELECT backend = 0, count FROM unfinished_counts ORDER BY 1") == [(False, 3), (True, 5)]
    assert (await read_tenant(spool.db, "default")).unfinished == 8


def test_allow_lists_bind_submits_requeues_and_tasks_already_queued(deploy, scripted):
    spool = deploy(*KINDS, models={"outside": {"base_url": scripted.base_url, "name": "outside-v2"}})
    tenant = spool.new_tenant()
    dead = tenant.run({"status": 400}, {}, model="outside")
    waiting = tenant.submit(
        {"status": 503, "headers": {"retry-after": "3600"}}, model="outside", prompt=(key := unique())
    )
    tenant.until_waiting(waiting, "retry")

    spool.admin.expect(200, "PATCH", f"/admin/tenants/{tenant.tenant}", json={"models": ["default"]})
    for model in ("outside", "outside-v2"):
        assert tenant.expect(403, "POST", "/tasks", json=task_body(model=model))["detail"].endswith("one of: default")
    tenant.expect(403, "POST", "/tasks/bulk", json={"tasks": [task_body(), task_body(model="outside")]})
    tenant.expect(422, "POST", "/tasks", json=task_body() | {"params": {"model": "outside-v2"}})
    tenant.expect(403, "POST", f"/tasks/{dead['id']}/requeue")
    spool.admin.expect(403, "POST", f"/admin/dead-letters/{dead['id']}/requeue")
    assert spool.admin.expect(200, "POST", "/admin/dead-letters/requeue", json={})["passed_over"] == 1
    spool.make_due()
    assert tenant.wait(waiting)["error"]["type"] == "model_not_allowed"
    assert len(scripted.calls(key)) == 1
    assert tenant.run()["status"] == "succeeded"

    spool.admin.expect(200, "PATCH", f"/admin/tenants/{tenant.tenant}", json={"models": None, "lanes": []})
    assert tenant.expect(403, "POST", "/tasks", json=task_body())["detail"].startswith("lane")
    tenant.expect(403, "POST", f"/tasks/{dead['id']}/requeue")


def test_postgresql_stopped_or_frozen_gives_503_and_a_paid_answer_waits_for_it(deploy, scripted, tmp_path):
    with started(Postgres(tmp_path)) as postgres:
        spool = deploy(*KINDS, database=postgres, database_timeout_seconds=2)
        task = spool.api.submit({"gate": (prompt := unique())}, prompt=prompt)
        eventually(lambda: scripted.calls(prompt))
        requests = [
            ("POST", "/tasks", task_body()),
            ("POST", "/tasks", task_body(idempotency_key="k")),
            ("GET", f"/tasks/{task['id']}?wait=60", None),
            ("POST", f"/tasks/{task['id']}/dismiss", None),
            ("GET", "/admin/dead-letters", None),
            ("GET", "/readyz", None),
        ]

        def statuses():
            with ThreadPoolExecutor(30) as pool:
                answers = pool.map(lambda each: spool.admin.request(each[0], each[1], json=each[2]), requests * 5)
                return {answer.status_code for answer in answers}

        server = psutil.Process(postgres.pid)
        server.suspend()
        family = [server, *server.children()]
        try:
            for process in family:
                process.send_signal(signal.SIGSTOP)
            assert statuses() == {503}
        finally:
            for process in family:
                process.send_signal(signal.SIGCONT)
        postgres.stop()
        assert statuses() == {503}
        assert spool.api.post("/tasks", json=task_body()).headers["retry-after"] == "1"
        scripted.open_gate(prompt)
        eventually(lambda: any(line.get("task_id") == task["id"] for line in spool.logs("worker", "attempt")))
        postgres.start()
        assert spool.api.wait(task)["status"] == "succeeded"
        assert len(scripted.calls(prompt)) == 1
