import json

from cli.stack.throwaway import KINDS
from tests.harness import eventually, task_body, unique

LIST = "/admin/dead-letters"
FAIL_ONCE = ({"status": 400}, {})


def test_a_failed_task_is_listed_published_and_can_be_requeued(shared, api, admin):
    task = api.run(*FAIL_ONCE)
    assert task["id"] in admin.ids(LIST)
    topic = shared.topics.dead_letters
    [message] = eventually(lambda: [each for each in shared.messages(topic) if each.key().decode() == task["id"]])
    assert json.loads(message.value()) == {
        "v": 1,
        "task_id": task["id"],
        "external_id": None,
        "run": 1,
        "tenant": "default",
        "model": "default",
        "lane": "default",
        "attempts": 1,
        "error_type": "invalid_request",
        "failed_at": task["finished_at"],
        "origin": None,
    }

    requeued = admin.expect(200, "POST", f"{LIST}/{task['id']}/requeue")
    assert (requeued["status"], requeued["run"], requeued["attempts"], requeued["error"]) == ("queued", 2, 0, None)
    assert api.wait(task)["status"] == "succeeded"
    assert [(each["run"], each["number"]) for each in api.attempts(task)] == [(1, 1), (2, 1)]
    assert task["id"] not in admin.ids(LIST)
    admin.expect(409, "POST", f"{LIST}/{task['id']}/requeue")


def test_a_dismissed_task_stays_failed_and_its_owner_can_still_requeue_it(api, admin):
    task = api.run(*FAIL_ONCE)
    dismissed = api.expect(200, "POST", f"/tasks/{task['id']}/dismiss")
    assert dismissed["status"] == "failed" and dismissed["dismissed_at"]
    assert task["id"] not in admin.ids(LIST)
    assert api.expect(200, "POST", f"/tasks/{task['id']}/requeue")["dismissed_at"] is None
    assert api.wait(task)["status"] == "succeeded"


def test_many_are_requeued_or_dismissed_by_filter_after_a_dry_run(deploy):
    spool = deploy(*KINDS)
    spool.api.submit_many([task_body({"status": 500}, {}, max_attempts=1) for _ in range(1100)])
    spool.api.submit_many([task_body({"status": 400}) for _ in range(5)])
    eventually(lambda: spool.count("tasks", "status = 'failed'") == 1105)

    def act(verb, **selection):
        return spool.admin.expect(200, "POST", f"{LIST}/{verb}", json=selection)["count"]

    assert act("requeue", error_type="provider_error", dry_run=True) == 1100
    assert act("requeue", dry_run=True, limit=1050) == 1050
    assert act("dismiss", dry_run=True, failed_before="2020-01-01T00:00:00Z") == 0
    spool.admin.expect(422, "POST", f"{LIST}/requeue", json={"eror_type": "timeout"})
    assert spool.count("tasks", "run = 1 AND dismissed_at IS NULL") == 1105

    assert act("requeue", error_type="provider_error") == 1100
    eventually(lambda: spool.count("tasks", "status = 'succeeded'") == 1100)
    left = spool.admin.ids(LIST)
    assert act("dismiss", ids=left[:2]) == 2
    assert spool.admin.ids(LIST) == left[2:]


def test_unreadable_messages_are_kept_once_and_block_nothing(deploy):
    spool = deploy("api", "relay", topic_partitions=1)
    junk = [b"\xff\x00 not json", None, b"[1]", json.dumps({"prompt": unique()}).encode(), b"[" * 5000]
    spool.produce(spool.jobs_topic, *junk)
    blocker = spool.api.submit()
    [worker] = spool.start("worker")
    assert spool.api.wait(blocker)["status"] == "succeeded"
    eventually(lambda: spool.lag(spool.jobs_topic) == 0)

    letters = sorted(spool.admin.get(LIST).json()["data"], key=lambda letter: letter["origin"]["offset"])
    assert [each["origin"] for each in letters] == [
        {"topic": spool.jobs_topic, "partition": 0, "offset": offset} for offset in range(5)
    ]
    assert {each["error"]["type"] for each in letters} == {"unreadable_message"}
    assert "POST /tasks" in letters[3]["error"]["message"]
    assert spool.admin.get(f"/tasks/{letters[0]['id']}/request").content == junk[0]
    assert spool.api.ids(status="failed") == []
    spool.admin.expect(409, "POST", f"{LIST}/{letters[0]['id']}/requeue")
    assert spool.admin.expect(200, "POST", f"{LIST}/requeue", json={})["count"] == 0
    eventually(lambda: len(spool.messages(spool.topics.dead_letters)) == 5)

    worker.stop()
    spool.start("worker", worker_group=unique("rereads-everything"))
    eventually(lambda: len(spool.logs("worker", "an unreadable message is kept as a dead letter")) == 10)
    assert spool.admin.expect(200, "POST", f"{LIST}/dismiss", json={})["count"] == 5
