import pytest

from tests.harness import eventually, task_body, unique

NO_QUOTA = {"status": 429, "json": {"error": {"type": "insufficient_quota", "code": "credit_balance_exhausted"}}}


@pytest.mark.parametrize(
    ("step", "reason"),
    [({"status": 503}, "provider_outage"), ({"status": 401}, "provider_auth"), (NO_QUOTA, "provider_quota")],
)
def test_the_backlog_waits_says_why_and_resumes_unaided_with_no_attempt_spent(fleet, step, reason):
    api = fleet.api
    fleet.rule("failing", step=step)
    tasks = api.submit_many([task_body(model="failing", max_attempts=1) for _ in range(30)])
    api.until_waiting(tasks[0], reason)
    eventually(lambda: fleet.count("tasks", "model = 'failing' AND status = 'running'") == 0)
    overview = fleet.model("failing")
    assert overview["state"] == reason and overview["last_error"].startswith(f"HTTP {step['status']}")

    before = len(fleet.calls("failing"))
    tasks += api.submit_many([task_body(model="failing", max_attempts=1) for _ in range(30)])
    assert api.run()["status"] == "succeeded"
    probes = eventually(lambda: fleet.calls("failing")[before:])
    assert not any("prompt-" in call["body"] for call in probes)

    fleet.rule("failing")
    assert {api.wait(task)["status"] for task in tasks} == {"succeeded"}
    assert fleet.model("failing")["state"] == "ready"


@pytest.mark.parametrize("step", [{"status": 500}, {"status": 401}, {"hang_up": True}])
def test_a_task_that_fails_by_itself_runs_out_of_attempts_and_parks_nothing(fleet, step):
    task = fleet.api.run(step, max_attempts=2)
    assert (task["status"], task["attempts"]) == ("failed", 2)
    assert [line for line in fleet.logs("worker", "the model is parked") if line["model"] == "plain"] == []


def test_a_task_that_alone_is_always_throttled_runs_out_of_attempts_and_teaches_no_low_rate(fleet):
    task = fleet.api.run({"status": 429, "headers": {"retry-after-ms": "1"}}, model="unlucky", max_attempts=1)
    assert (task["status"], task["attempts"]) == ("failed", 4)
    eventually(lambda: fleet.model("unlucky")["limits"]["requests_per_minute"] > 600, 20)


def test_a_first_429_spends_nothing_however_many_failures_came_before(fleet):
    script = [*[{"status": 500}] * 3, {"status": 429, "headers": {"retry-after-ms": "1"}}, {}]
    assert fleet.api.run(*script, model="unlucky", max_attempts=4)["status"] == "succeeded"


def test_a_throttled_probe_does_not_excuse_a_task_for_ever(fleet):
    fleet.rule("tight", requests_per_minute=120, burst_seconds=0.1)
    task = fleet.api.run({"status": 500}, model="tight", max_attempts=2)
    assert task["status"] == "failed"
    assert [each["http_status"] for each in fleet.api.attempts(task)].count(500) == 2


def test_an_account_that_can_pay_for_a_probe_but_no_task_makes_no_dead_letter(fleet):
    tasks = fleet.api.submit_many([task_body({"status": 402}, {}, model="spare", max_attempts=1) for _ in range(5)])
    for task in tasks:
        fleet.api.until_waiting(task, "provider_quota")
    fleet.make_due()
    assert {fleet.api.wait(task)["status"] for task in tasks} == {"succeeded"}


def test_calls_that_hang_in_an_outage_which_ends_before_their_deadline_spend_nothing(fleet):
    fleet.rule("hanging", step={"gate": unique()})
    task = fleet.api.submit(model="hanging", max_attempts=1, timeout_seconds=5)
    eventually(lambda: len(fleet.calls("hanging")) == 2)  # The call, and a probe of its silence.
    fleet.rule("hanging")
    assert fleet.api.outcomes(fleet.api.wait(task)) == ["failed", "succeeded"]


def test_a_parked_models_tasks_go_to_a_fallback_that_their_tenant_may_use(fleet):
    api, confined = fleet.api, fleet.new_tenant(models=["primary"])
    fleet.rule("primary", step={"status": 503})
    secret = confined.submit_many([task_body(model="primary", prompt=unique("secret")) for _ in range(40)])
    tasks = api.submit_many([task_body(model="primary", max_attempts=1) for _ in range(20)])
    for task in map(api.wait, tasks):
        assert (task["model"], task["result"]["model"]) == ("primary", fleet.provider_name("spare"))
        assert api.attempts(task)[-1]["model"] == "spare"
    confined.until_waiting(secret[0], "provider_outage")

    fleet.rule("primary")
    fleet.admin.expect(200, "POST", "/admin/models/primary/resume")
    assert {confined.wait(task)["result"]["model"] for task in secret} == {fleet.provider_name("primary")}
    assert not any("secret" in call["body"] for call in fleet.calls("spare"))


def test_a_paused_model_starts_no_call_and_uses_no_fallback(fleet, scripted):
    assert fleet.command("models", "pause", "primary").stdout.splitlines()[1].split()[:2] == ["primary", "paused"]
    task = fleet.api.submit(model="primary", prompt=(prompt := unique()))
    assert fleet.api.read(task)["waiting"] == {"reason": "paused", "until": None}
    fleet.api.run()
    assert scripted.calls(prompt) == []
    assert fleet.admin.expect(200, "POST", "/admin/models/primary/resume")["state"] == "ready"
    assert fleet.api.wait(task)["result"]["model"] == fleet.provider_name("primary")
    fleet.admin.expect(404, "POST", "/admin/models/nope/pause")


def test_a_model_whose_calls_hang_leaves_slots_for_the_others(deploy, scripted):
    other = {"other": {"base_url": scripted.base_url, "name": "other"}}
    spool, key = deploy("api", "relay", "worker", concurrency=20, models=other), unique()
    spool.api.submit_many([task_body({"gate": key}, prompt=f"{key} {n}") for n in range(50)])
    eventually(lambda: len(scripted.calls(key)) == 18)
    tasks = spool.api.submit_many([task_body(model="other") for _ in range(20)])
    assert {spool.api.wait(task)["status"] for task in tasks} == {"succeeded"}
    assert len(scripted.calls(key)) == 18
