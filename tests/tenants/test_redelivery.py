import json

from tests.harness import eventually, task_body, unique


def test_webhooks_are_sent_again_by_tenant_and_time_with_no_model_call(shared, admin, scripted):
    tenant, other, key = shared.new_tenant(), shared.new_tenant(), unique()

    def deliver(client, label, count, *script):
        url = scripted.webhook_url(f"{key}/{label}", *script)
        client.submit_many([task_body(prompt=f"{key} {label} {n}", webhook_url=url) for n in range(count)])
        eventually(
            lambda: shared.count("deliveries", f"url LIKE '%{key}/{label}%' AND finished_at IS NOT NULL") == count
        )
        return shared.sql("SELECT now()")[0][0].isoformat()

    start = deliver(tenant, "early", 2)
    deliver(other, "other", 2)
    deliver(tenant, "gone", 3, {"status": 410})
    end = deliver(tenant, "within", 1100)
    deliver(tenant, "late", 2)

    between = {"created_after": start, "created_before": end}
    assert "tenant" in admin.expect(422, "POST", "/webhooks/redeliver", json=between)["detail"]
    failed_only = between | {"status": "failed", "dry_run": True}
    assert tenant.expect(200, "POST", "/webhooks/redeliver", json=failed_only)["count"] == 3
    done = shared.command("redeliver", "--tenant", tenant.tenant, "--created-after", start, "--created-before", end)
    assert done.stdout == f"Sending 1103 webhooks of the tenant {tenant.tenant} again.\n"

    eventually(lambda: not shared.count("deliveries", f"tenant = '{tenant.tenant}' AND finished_at IS NULL"))
    counts = {label: len(scripted.webhooks(f"{key}/{label}")) for label in ("early", "other", "gone", "within", "late")}
    assert counts == {"early": 2, "other": 2, "gone": 6, "within": 2200, "late": 2}
    sent = {(each["headers"]["webhook-id"], json.loads(each["body"])["data"]["id"]) for each in scripted.webhooks(key)}
    assert len(sent) == len(scripted.calls(key)) == 1109
