import json

from tests.harness import eventually


def test_a_key_is_stored_hashed_and_can_be_rotated_and_revoked_everywhere(deploy):
    spool = deploy("api", "api")
    other_api = spool.running("api")[1].url
    old = spool.admin.expect(201, "POST", "/admin/keys", json={"tenant": "default", "label": "ci"})
    task = spool.client(old["key"]).submit()

    new = spool.admin.expect(201, "POST", f"/admin/keys/{old['id']}/rotate")
    assert (new["tenant"], new["label"]) == ("default", "ci")
    assert spool.client(old["key"]).read(task) == spool.client(new["key"]).read(task)
    stored = str(spool.sql("SELECT api_keys::text FROM api_keys")) + spool.admin.get("/admin/keys").text
    assert not any(each in stored for key in (old["key"], new["key"]) for each in (key, key.encode().hex()))

    spool.sql("UPDATE api_keys SET expires_at = now() WHERE id = %s", old["id"])
    eventually(lambda: spool.client(old["key"]).get("/tasks").status_code == 401)
    spool.admin.expect(409, "POST", f"/admin/keys/{old['id']}/rotate")
    assert spool.client(new["key"]).get(f"{other_api}/tasks").status_code == 200
    assert spool.admin.expect(200, "DELETE", f"/admin/keys/{new['id']}")["active"] is False
    spool.client(new["key"]).expect(401, "GET", "/tasks")
    eventually(lambda: spool.client(new["key"]).get(f"{other_api}/tasks").status_code == 401)


def test_a_key_revoked_while_a_body_is_arriving_stores_nothing(shared, admin):
    issued = admin.expect(201, "POST", "/admin/keys", json={"tenant": "default"})

    def slow_body():
        yield b'{"prompt": '
        admin.expect(200, "DELETE", f"/admin/keys/{issued['id']}")
        yield b'"Hi"}'

    shared.client(issued["key"]).expect(401, "POST", "/tasks", content=slow_body())


def test_a_restart_undoes_no_revocation_or_rotation(deploy):
    spool = deploy("api")
    [first] = spool.admin.get("/admin/keys?tenant=default").json()["data"]
    spool.admin.expect(200, "DELETE", f"/admin/keys/{first['id']}")
    rotated = spool.admin.expect(200, "POST", "/admin/tenants/default/webhook-secret/rotate")
    spool.roles[0].stop()
    spool.roles[0].start()
    spool.roles[0].wait_ready()
    spool.api.expect(401, "GET", "/tasks")
    assert spool.client(spool.admin_key).get("/admin/tenants/default/webhook-secret").json() == rotated


def test_what_is_wrong_with_a_tenant_or_key_is_named(admin):
    for path, body, status, named in [
        ("tenants", {"name": "Not A Name"}, 422, "name"),
        ("tenants", {"name": "default"}, 409, "taken"),
        ("tenants", {"name": "system"}, 409, "taken"),
        ("tenants", {"name": "typo", "models": ["defualt"]}, 422, "defualt"),
        ("keys", {"tenant": "typo"}, 404, "typo"),
        ("keys", {"tenant": "system"}, 404, "system"),
        ("keys", {}, 422, "tenant or admin"),
    ]:
        assert named in admin.expect(status, "POST", f"/admin/{path}", json=body)["detail"]


def test_tenants_and_keys_from_the_command_line(shared):
    made = shared.command("tenants", "create", "support", "--max-unfinished", "5", "--models", "default")
    assert made.stdout.splitlines()[1].split() == ["support", "0", "5", "default", "*", "-"]
    changed = json.loads(shared.command("tenants", "update", "support", "--models", "*", "--json").stdout)
    assert (changed["models"], changed["max_unfinished"]) == (None, 5)
    assert shared.command("tenants", "webhook-secret", "support", "--rotate").stdout.startswith("whsec_")

    key = shared.command("keys", "create", "--tenant", "support", "--label", "ci").stdout.strip()
    assert shared.client(key).submit()["tenant"] == "support"
    key_id, *rest = shared.command("keys", "list", "--tenant", "support").stdout.splitlines()[1].split()
    assert rest == ["support", "ci", "active"]
    successor = json.loads(shared.command("keys", "rotate", key_id, "--overlap-seconds", "0", "--json").stdout)
    shared.client(key).expect(401, "GET", "/tasks")
    assert shared.command("keys", "revoke", successor["id"]).returncode == 0
    shared.client(successor["key"]).expect(401, "GET", "/tasks")
