import json
from datetime import UTC, datetime, timedelta

from tests.harness import eventually, task_body, unique

SCHEMA = {"type": "object", "properties": {"priority": {"enum": ["low", "high"]}}, "required": ["priority"]}


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat().replace("+00:00", "Z")


def test_a_task_waits_for_not_before(shared, api, scripted):
    task = api.submit(not_before=(when := in_hours(1)), prompt=(prompt := unique()))
    assert task["waiting"] == api.read(task)["waiting"] == {"reason": "not_before", "until": when}
    assert api.run(not_before=in_hours(-1))["status"] == "succeeded"
    assert scripted.calls(prompt) == []
    shared.sql("UPDATE outbox SET due_at = now() WHERE key = %s", task["id"])
    assert api.wait(task)["status"] == "succeeded"


def test_a_missed_deadline_fails_a_task_queued_or_running_and_makes_no_dead_letter(shared, api, admin, scripted):
    late = api.submit(deadline=in_hours(-1), prompt=(never := unique()))
    queued = api.submit(deadline=in_hours(2), not_before=in_hours(1))
    running = api.submit({"gate": unique()}, {}, deadline=in_hours(2), prompt=(prompt := unique()))
    eventually(lambda: scripted.calls(prompt))
    shared.sql("UPDATE tasks SET deadline = now() WHERE id IN (%s, %s)", queued["id"], running["id"])
    for task in map(api.wait, (late, queued, running)):
        assert task["error"]["type"] == "deadline_exceeded" and task["dismissed_at"]
        assert task["id"] not in admin.ids("/admin/dead-letters")
    assert scripted.calls(never) == []
    eventually(lambda: scripted.calls(prompt)[0].get("abandoned"))
    assert api.wait(api.expect(200, "POST", f"/tasks/{running['id']}/requeue"))["status"] == "succeeded"


def test_times_need_a_zone_and_an_order(api):
    assert "deadline" in api.expect(422, "POST", "/tasks", json=task_body(deadline="2030-01-01T00:00:00"))["detail"]
    backwards = task_body(deadline=in_hours(1), not_before=in_hours(2))
    assert "later than not_before" in api.expect(422, "POST", "/tasks", json=backwards)["detail"]


def test_an_answer_that_does_not_fit_the_schema_is_repaired(api, scripted):
    good = '```json\n{"priority": "high"}\n```'
    assert api.run({"content": good}, response_schema=SCHEMA)["result"]["json"] == {"priority": "high"}

    wrong = json.dumps({"priority": unique()})
    task = api.run({"content": wrong}, response_schema=SCHEMA, max_attempts=10, prompt=(prompt := unique()))
    assert (task["error"]["type"], task["attempts"]) == ("invalid_output", 3)
    first, *repairs = [call for call in scripted.calls("") if prompt in call.get("body", "")]
    assert {"role": "assistant", "content": wrong} not in json.loads(first["body"])["messages"]
    assert all({"role": "assistant", "content": wrong} in json.loads(each["body"])["messages"] for each in repairs)


def test_a_schema_that_refers_to_another_server_is_refused(api, scripted):
    schema = {"$ref": scripted.webhook_url(key := unique())}
    assert (
        api.expect(422, "POST", "/tasks", json=task_body(response_schema=schema))["errors"][0]["field"]
        == "response_schema"
    )
    assert scripted.webhooks(key) == []
