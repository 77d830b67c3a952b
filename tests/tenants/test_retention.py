from concurrent.futures import ThreadPoolExecutor

from cli.stack.throwaway import KINDS
from llmspool.db.database import FIRST_ID
from llmspool.db.tables import metadata
from llmspool.tasks.erase import erase_expired
from tests.harness import eventually, task_body, unique
from tests.verbs import submit_tasks


def age(spool, days):
    spool.sql(
        """
        UPDATE tasks SET created_at = created_at - span, finished_at = finished_at - span,
            dismissed_at = dismissed_at - span
        FROM make_interval(days => %s) AS span
        """,
        days,
    )


def tables_that_mention(spool, *texts):
    needles = [each for text in texts for each in (text, text.encode().hex())]
    dumps = {
        table.name: str(spool.sql(f"SELECT row::text FROM {table.name} AS row")) for table in metadata.sorted_tables
    }
    return {name for name, dump in dumps.items() if any(needle in dump for needle in needles)}


def test_retention_removes_old_ended_tasks_and_nothing_that_is_still_wanted(deploy, scripted):
    spool = deploy(*KINDS)
    api = spool.api
    kept = {
        "running": api.submit({"gate": unique()}),
        "queued": api.submit({"status": 503, "headers": {"retry-after": "3600"}}),
        "dead letter": api.run({"status": 400}),
        "being retried": api.run(webhook_url=scripted.webhook_url(unique(), {"status": 500})),
        "given up on": api.run(webhook_url=scripted.webhook_url(unique(), {"status": 410})),
    }
    delivered = api.run(webhook_url=scripted.webhook_url(unique()))
    api.expect(200, "POST", f"/tasks/{api.run({'status': 400})['id']}/dismiss")
    api.expect(200, "POST", f"/tasks/{api.submit({'gate': unique()})['id']}/cancel")
    api.submit_many([task_body() for _ in range(2100)])
    eventually(
        lambda: spool.count("task_results") == 2103 and spool.count("deliveries", "finished_at > '2020-01-01'") == 2
    )
    age(spool, 2)
    kept["a day too young"] = api.run()
    age(spool, 29)

    spool.running("relay")[0].stop()
    spool.start("relay")  # Its first pass begins at once.
    eventually(lambda: spool.count("tasks") == len(kept))
    assert set(api.ids()) == {task["id"] for task in kept.values()}
    assert tables_that_mention(spool, delivered["id"]) == set()
    assert api.get("/tenant").json()["unfinished"] == 2


async def test_retention_takes_large_tasks_a_few_at_a_time(spool):
    ids = await submit_tasks(spool, 10)
    spool.sql("UPDATE tasks SET status = 'cancelled', finished_at = now(), size = 16 * 1024 * 1024")
    age(spool, 31)
    assert await erase_expired(spool, FIRST_ID) == ids[3]
    assert spool.deployment.count("tasks") == 6


def test_delete_erases_everything_and_the_key_outlives_it_for_a_while(deploy, scripted):
    spool = deploy(*KINDS)
    secret = unique()
    body = task_body(
        prompt=secret, metadata={"a": secret}, idempotency_key=secret, webhook_url=scripted.webhook_url(secret)
    )
    task = spool.api.wait(spool.api.expect(202, "POST", "/tasks", json=body))
    eventually(lambda: spool.count("attempts") == 2)
    assert tables_that_mention(spool, secret) >= {"task_requests", "task_results", "delivery_events"}

    spool.api.expect(204, "DELETE", f"/tasks/{task['id']}")
    spool.api.expect(404, "GET", f"/tasks/{task['id']}")
    assert tables_that_mention(spool, secret, task["id"]) == {"idempotency_keys"}
    assert (tables_that_mention(spool, secret), spool.count("attempts")) == (set(), 0)
    assert "erased" in spool.api.expect(409, "POST", "/tasks", json=body)["detail"]
    assert spool.sql("SELECT round(extract(epoch FROM expires_at - now()) / 86400) FROM idempotency_keys") == [(7,)]

    spool.sql("UPDATE idempotency_keys SET expires_at = now()")
    spool.start("relay")
    eventually(lambda: spool.api.post("/tasks", json=body).status_code == 202)


def test_erasing_a_running_task_aborts_its_call_and_ends_the_waits_for_it(shared, api, scripted):
    task = api.submit({"gate": unique()}, prompt=(prompt := unique()), webhook_url=scripted.webhook_url(prompt))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, f"/tasks/{task['id']}?wait=300")
        eventually(lambda: scripted.calls(prompt))
        api.expect(204, "DELETE", f"/tasks/{task['id']}")
        assert waiting.result().status_code == 404
    eventually(lambda: scripted.calls(prompt)[0].get("abandoned"))
    api.run()  # The worker has now settled the aborted call.
    assert shared.count("attempts", f"job_id = '{task['id']}'") == 0
    assert shared.count("deliveries", f"task_id = '{task['id']}'") == 0
