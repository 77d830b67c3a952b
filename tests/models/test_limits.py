from datetime import datetime

from tests.harness import eventually, task_body, unique


def most_at_once(calls):
    return max(sum(other["at"] <= call["at"] < other["answered_at"] for other in calls) for call in calls)


def test_calls_at_once_are_limited_across_workers_and_every_worker_gets_turns(fleet, scripted):
    api, gate = fleet.api, unique()
    tasks = api.submit_many([task_body({"gate": gate, "delay": 0.02}, model="narrow") for _ in range(60)])
    eventually(lambda: len(fleet.calls("narrow")) == 4)
    assert api.run()["status"] == "succeeded"
    assert len(fleet.calls("narrow")) == 4
    scripted.open_gate(gate)
    assert {api.wait(task)["attempts"] for task in tasks} == {1}
    assert most_at_once(fleet.calls("narrow")) == 4
    first_half = sorted((api.attempts(task)[0] for task in tasks), key=lambda attempt: attempt["started_at"])[:30]
    assert len({attempt["worker"] for attempt in first_half}) == 3


def test_a_configured_rate_is_kept_so_the_provider_never_says_429(fleet):
    fleet.rule("paced", requests_per_minute=600)
    tasks = fleet.api.submit_many([task_body(model="paced") for _ in range(40)])
    assert {fleet.api.wait(task)["status"] for task in tasks} == {"succeeded"}
    assert [call["status"] for call in fleet.calls("paced")] == [200] * 40


def test_excess_waits_says_until_when_and_delays_no_other_model(fleet):
    tasks = fleet.api.submit_many([task_body(model="crawling") for _ in range(30)])
    eventually(lambda: fleet.calls("crawling"))
    [waiting, *_] = fleet.api.get("/tasks?model=crawling&status=queued").json()["data"]
    until = datetime.fromisoformat(fleet.api.until_waiting(waiting, "rate_limit")["until"]).timestamp()
    assert 55 < until - fleet.calls("crawling")[0]["at"] < 65
    assert fleet.api.run()["status"] == "succeeded"
    for task in tasks:
        fleet.api.post(f"/tasks/{task['id']}/cancel")


def test_tokens_are_reserved_before_a_call_and_settled_to_what_it_used(fleet, scripted):
    # Each reserves 5 s worth of the limit and uses 56 tokens, so only settling lets 40 end within a minute.
    gate = unique()
    tasks = fleet.api.submit_many([task_body({"gate": gate}, model="counted") for _ in range(40)])
    eventually(lambda: fleet.calls("counted"))
    [queued, *_] = fleet.api.get("/tasks?model=counted&status=queued").json()["data"]
    fleet.api.until_waiting(queued, "rate_limit")
    scripted.open_gate(gate)
    eventually(lambda: fleet.count("tasks", "model = 'counted' AND status = 'succeeded'") == len(tasks))


def test_a_limit_that_the_provider_states_is_taken_up(fleet):
    fleet.rule("stating", requests_per_minute=1200, tokens_per_minute=900_000, state_limits=True)
    fleet.api.run(model="stating")
    expected = {"requests_per_minute": 1200, "tokens_per_minute": 900_000, "concurrency": None}
    eventually(lambda: fleet.model("stating")["limits"] == expected)
    tasks = fleet.api.submit_many([task_body(model="stating", max_tokens=40) for _ in range(60)])
    assert {fleet.api.wait(task)["attempts"] for task in tasks} == {1}


def test_one_429_cools_the_model_for_every_worker_and_spends_no_attempt(fleet):
    api = fleet.api
    first = api.submit({"status": 429, "headers": {"retry-after": "100"}}, {}, model="cooling", max_attempts=1)
    eventually(lambda: fleet.model("cooling")["state"] == "rate_limit")
    tasks = api.submit_many([task_body(model="cooling") for _ in range(20)])
    eventually(lambda: fleet.count("outbox", "due_at <= now()") == 0)
    api.run()
    assert {api.read(task)["waiting"]["reason"] for task in (first, *tasks)} == {"rate_limit"}
    assert len(fleet.calls("cooling")) == 1

    aged = "jsonb_set(state, '{pace,cool_until}', to_jsonb(extract(epoch FROM now()) - 10))"
    fleet.sql(f"UPDATE model_states SET state = {aged} WHERE name = 'cooling'")
    fleet.make_due()
    assert {api.wait(task)["status"] for task in (first, *tasks)} == {"succeeded"}


def test_a_tenants_excess_holds_up_no_other_tenant_and_runs_in_the_end(fleet, scripted):
    greedy, gate = fleet.new_tenant(model_limits={"plain": {"concurrency": 2}}), unique()
    tasks = greedy.submit_many([task_body({"gate": gate}, prompt=f"{gate} {n}") for n in range(2000)])
    eventually(lambda: fleet.count("tasks", "held") > 500)
    assert fleet.api.run()["status"] == "succeeded"
    assert len(scripted.calls(gate)) == 2
    assert greedy.read(tasks[-1])["waiting"]["reason"] == "capacity"

    fleet.admin.expect(200, "PATCH", f"/admin/tenants/{greedy.tenant}", json={"model_limits": {}})
    scripted.open_gate(gate)
    eventually(lambda: greedy.get("/tenant").json()["unfinished"] == 0)
    assert len(scripted.calls(gate)) == 2000


def test_the_default_lane_gets_the_next_slot_wherever_it_lands_and_the_batch_lane_is_not_starved(fleet, scripted):
    api, key = fleet.api, unique()
    bodies = [task_body({"gate": key}, prompt=f"{key} batch {n}", model="single", lane="batch") for n in range(60)]
    tasks = api.submit_many(bodies)
    eventually(lambda: fleet.calls("single"))
    tasks += api.submit_many([task_body(prompt=f"{key} default {n}", model="single") for n in range(60)])
    in_line = "jsonb_path_query_array(state, '$.line.places[*] ? (@.lane == \"default\")')"
    eventually(lambda: fleet.count("model_states", f"name = 'single' AND jsonb_array_length({in_line}) = 3"))
    scripted.open_gate(key)
    for task in tasks:
        api.wait(task)
    lanes = [call["body"].rpartition(f"{key} ")[2].split()[0] for call in fleet.calls("single")]
    assert lanes[:2] == ["batch", "default"]
    assert 3 <= lanes[1:51].count("batch") <= 15
    assert api.attempts(tasks[0])[0]["message"]["topic"] == f"{fleet.name}.jobs.batch.single"


def test_a_lane_has_its_own_retry_policy(fleet):
    assert fleet.api.run({"status": 500}, lane="once")["attempts"] == 1
    assert fleet.api.run({"status": 500}, lane="once", max_attempts=2)["attempts"] == 2
