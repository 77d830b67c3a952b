"""Every route, tried with another tenant's key."""

import itertools
import re

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.harness import eventually, task_body, unique
from tests.openai_api.conftest import Sdk, line

SINCE = {"created_after": "2020-01-01T00:00:00Z"}


@pytest.fixture
def owner(shared):
    return shared.new_tenant()


@pytest.fixture
def stranger(shared):
    return shared.new_tenant()


def test_no_route_shows_or_changes_another_tenants_task(api, owner, stranger, scripted):
    label = unique()
    task = owner.run({"status": 400}, external_id=label, webhook_url=scripted.webhook_url(label))
    [delivery] = eventually(lambda: [each for each in owner.webhooks(task) if each["status"] == "succeeded"])
    empty, nothing = {"data": [], "next": None}, {"count": 0, "passed_over": 0, "dry_run": False}
    by_id = {"json": {"ids": [task["id"]]}}
    collections = {
        ("get", "/tasks"): ({"params": {"external_id": label}}, empty),
        ("get", "/dead-letters"): ({"params": {"tenant": owner.tenant}}, empty),
        ("post", "/dead-letters/requeue"): (by_id, nothing | {"estimated_cost": None}),
        ("post", "/dead-letters/dismiss"): ({"json": {"tenant": owner.tenant}}, nothing),
        ("get", "/usage"): ({"params": {"tenant": owner.tenant}}, {"data": [], "currency": "USD"}),
        ("post", "/webhooks/redeliver"): ({"json": SINCE}, {"tenant": stranger.tenant, "count": 0, "dry_run": False}),
    }
    nothing_of_others = {
        ("post", "/tasks"),
        ("post", "/tasks/bulk"),
        ("get", "/tenant"),
        ("get", "/healthz"),
        ("get", "/readyz"),
    }

    paths = api.get("/openapi.json").json()["paths"]
    for route in [(method, path) for path, methods in paths.items() for method in methods]:
        method, path = route
        if path.startswith("/v1/"):  # The next test has them.
            continue
        url = re.sub(r"\{id\}", task["id"], path).format(delivery_id=delivery["id"], name=owner.tenant)
        if path.startswith("/admin"):
            stranger.expect(403, method, url, json={})
        elif "{id}" in path:
            assert stranger.expect(404, method, url)["detail"] == "There is no such task."
        elif route not in nothing_of_others:
            request, expected = collections.pop(route)  # A new route must be added here.
            assert stranger.expect(200, method, url, **request) == expected
    assert collections == {}

    assert stranger.ids() == stranger.ids(status="failed") == stranger.ids("/dead-letters") == []
    assert stranger.get("/tenant").json()["name"] == stranger.tenant
    stranger.expect(403, "POST", "/webhooks/redeliver", json=SINCE | {"tenant": owner.tenant})
    own = stranger.run()
    stranger.expect(404, "POST", f"/tasks/{own['id']}/webhooks/{delivery['id']}/redeliver")
    assert (owner.read(task), owner.webhooks(task)) == (task, [delivery])


def test_no_route_shows_or_changes_another_tenants_file_or_batch(api, owner, stranger):
    sdk = Sdk(owner)
    batch = sdk.run([line("good"), line("bad", {"status": 400})])
    files = [batch.input_file_id, batch.output_file_id, batch.error_file_id]
    nothing_of_others = {"/v1/chat/completions", "/v1/embeddings", "/v1/models", "/v1/models/{model}"}
    lists = set()
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        if path.startswith("/v1/") and path not in nothing_of_others:
            for method, file_id in itertools.product(methods, files):
                if "{" in path:
                    stranger.expect(404, method, path.format(file_id=file_id, batch_id=batch.id))
                elif method == "get":
                    assert stranger.expect(200, method, path)["data"] == []
                    lists.add(path)
    assert lists == {"/v1/files", "/v1/batches"}
    wanted = {"input_file_id": batch.input_file_id, "endpoint": batch.endpoint, "completion_window": "24h"}
    stranger.expect(404, "POST", "/v1/batches", json=wanted)
    assert (sdk.batches.list().data, {each.id for each in sdk.files.list()}) == ([batch], set(files))


def test_idempotency_keys_are_each_tenants_own(owner, stranger):
    body = task_body(idempotency_key="same")
    ours, theirs = (tenant.expect(202, "POST", "/tasks", json=body) for tenant in (owner, stranger))
    assert ours["id"] != theirs["id"]
    assert (ours["tenant"], theirs["tenant"]) == (owner.tenant, stranger.tenant)


def test_a_tenant_lists_and_requeues_its_own_dead_letters_and_the_admin_sees_all(admin, owner, stranger):
    ours, theirs = (tenant.run({"status": 400}, {}) for tenant in (owner, stranger))
    assert owner.ids("/dead-letters") == admin.ids("/admin/dead-letters", tenant=owner.tenant) == [ours["id"]]
    assert {ours["id"], theirs["id"]} <= set(admin.ids(status="failed"))
    assert owner.expect(200, "POST", "/dead-letters/requeue", json={})["count"] == 1
    assert (owner.wait(ours)["status"], stranger.read(theirs)) == ("succeeded", theirs)


def test_each_tenant_signs_with_its_own_secret_and_can_rotate_it(shared, admin, owner, scripted):
    path = f"/admin/tenants/{owner.tenant}/webhook-secret"

    def verifying(*secrets):
        owner.run(webhook_url=scripted.webhook_url(key := unique()))
        [call] = eventually(lambda: scripted.webhooks(key))
        for secret in secrets:
            try:
                yield bool(Webhook(secret).verify(call["body"], call["headers"]))
            except WebhookVerificationError:
                yield False

    first = admin.expect(200, "GET", path)["secret"]
    assert list(verifying(first, shared.webhook_secret)) == [True, False]
    second = admin.expect(200, "POST", f"{path}/rotate")["secret"]
    assert list(verifying(first, second)) == [True, True]
    shared.sql("UPDATE tenants SET previous_secret_expires_at = now() WHERE name = %s", owner.tenant)
    assert list(verifying(first, second)) == [False, True]
