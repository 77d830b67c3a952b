import json
from datetime import UTC, datetime

import pytest

from cli.scripted.server import completion
from tests.harness import eventually, task_body, unique
from tests.models.conftest import CALL_COST


def until_stopped_by_the_cap(client):
    def stopped():
        tasks = client.get("/tasks?limit=1000").json()["data"]
        queued = [task for task in tasks if task["status"] != "succeeded"]
        if all(
            task["waiting"] and task["waiting"]["reason"] == "spending_cap" and task["waiting"]["until"]
            for task in queued
        ):
            return queued
        return None

    return eventually(stopped)


def test_tokens_and_cost_are_kept_for_each_attempt_and_summed_by_tenant_model_and_day(fleet):
    tenant = fleet.new_tenant()
    task = tenant.run({"content": " "}, {"hang_up": True}, {"status": 500}, {}, model="priced")
    assert task["result"]["cost"] == pytest.approx(CALL_COST)
    assert [(each["cost"], each["possibly_billed"]) for each in tenant.attempts(task)] == [
        (pytest.approx(CALL_COST), False),
        (None, True),
        (None, False),
        (pytest.approx(CALL_COST), False),
    ]
    assert tenant.run()["result"]["cost"] is None
    tenant.expect(204, "DELETE", f"/tasks/{task['id']}")

    plain, priced = tenant.expect(200, "GET", "/usage")["data"]
    assert priced == {
        "tenant": tenant.tenant,
        "day": task["finished_at"][:10],
        "model": "priced",
        "calls": 4,
        "input_tokens": 32,
        "output_tokens": 80,
        "cost": pytest.approx(2 * CALL_COST),
        "possibly_billed_calls": 1,
        "possibly_billed_cost": pytest.approx(0.6, abs=0.1),
    }
    assert (plain["calls"], plain["cost"]) == (1, 0)
    printed = fleet.command("usage", "--tenant", tenant.tenant, "--model", "priced").stdout.splitlines()
    assert printed[1].split()[2:7] == ["priced", "4", "32", "80", "0.8320"]
    assert tenant.get("/usage?until=2020-01-01&since=2019-01-01").json()["data"] == []


def test_a_models_spending_cap_holds_across_workers_and_renews(fleet):
    tenant = fleet.new_tenant()
    tasks = tenant.submit_many([task_body({"delay": 0.05}, model="capped") for _ in range(16)])
    waiting = until_stopped_by_the_cap(tenant)
    assert 5 - 2 * CALL_COST < len(fleet.calls("capped")) * CALL_COST <= 5
    assert datetime.fromisoformat(waiting[0]["waiting"]["until"]) > datetime.now(UTC)
    assert fleet.model("capped")["spent"] == pytest.approx(len(fleet.calls("capped")) * CALL_COST)

    fleet.sql("UPDATE usage SET day = day - 1 WHERE model = 'capped'")
    fleet.make_due()
    assert {tenant.wait(task)["status"] for task in tasks} == {"succeeded"}


def test_a_tenants_spending_cap_holds_stops_no_other_and_can_be_raised(fleet, scripted):
    tenant, key = fleet.new_tenant(spending_cap=20), unique()
    tasks = tenant.submit_many([task_body({"delay": 0.05}, model="priced", prompt=f"{key} {n}") for n in range(100)])
    until_stopped_by_the_cap(tenant)
    assert 20 - 2 * CALL_COST < len(scripted.calls(key)) * CALL_COST <= 20
    assert fleet.api.run(model="priced")["status"] == "succeeded"
    assert fleet.command("tenants", "update", tenant.tenant, "--spending-cap", "none").returncode == 0
    assert {tenant.wait(task)["status"] for task in tasks} == {"succeeded"}


def test_erased_calls_and_answers_that_state_no_usage_still_count(fleet, scripted):
    tenant = fleet.new_tenant()
    tenant.run({"json": completion("Free?") | {"usage": None}}, model="priced")
    task = tenant.submit({"gate": (prompt := unique())}, model="priced", prompt=prompt)
    eventually(lambda: scripted.calls(prompt))
    tenant.expect(204, "DELETE", f"/tasks/{task['id']}")
    [used] = tenant.get("/usage").json()["data"]
    assert used["calls"] == 2 and used["possibly_billed_cost"] > 2 * CALL_COST


def test_a_task_too_dear_for_the_cap_steps_aside(fleet):
    tenant = fleet.new_tenant(spending_cap=20)
    dear = tenant.submit_many([task_body(model="priced", max_tokens=10_000) for _ in range(60)])
    assert tenant.run(model="priced")["status"] == "succeeded"
    tenant.until_waiting(dear[0], "spending_cap")


def test_requeue_can_change_the_model_and_a_dry_run_says_what_that_would_cost(fleet):
    tenant = fleet.new_tenant()
    one, *rest = (tenant.run({"status": 400}, {}) for _ in range(3))
    assert tenant.expect(200, "POST", f"/tasks/{one['id']}/requeue", json={"model": "spare"})["model"] == "spare"
    assert tenant.wait(one)["result"]["model"] == fleet.provider_name("spare")

    assert tenant.expect(200, "POST", "/dead-letters/requeue", json={"dry_run": True})["estimated_cost"] is None
    dry = fleet.command("dlq", "requeue", "--tenant", tenant.tenant, "--to-model", "priced", "--dry-run", "--json")
    assert json.loads(dry.stdout) == {
        "count": 2,
        "passed_over": 0,
        "dry_run": True,
        "estimated_cost": pytest.approx(2 * CALL_COST, rel=0.1),
    }
    fleet.admin.expect(200, "PATCH", f"/admin/tenants/{tenant.tenant}", json={"models": ["plain", "priced"]})
    tenant.expect(403, "POST", f"/tasks/{rest[0]['id']}/requeue", json={"model": "spare"})
    assert tenant.expect(200, "POST", "/dead-letters/requeue", json={"to_model": "spare"})["passed_over"] == 2
    assert tenant.expect(200, "POST", "/dead-letters/requeue", json={"to_model": "priced"})["count"] == 2
    assert {tenant.wait(task)["model"] for task in rest} == {"priced"}
