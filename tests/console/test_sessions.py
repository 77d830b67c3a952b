import re

import httpx
import pytest

from app.console.routes import FOLDER
from llmspool.overview.sessions import MOST_FOR_A_KEY
from tests.harness import Api, eventually, task_body, unique

PROOF = "x-console-proof"
PAGES = ("session", "overview", "tasks", "dead-letters", "dead-letters/causes", "api/tasks")


@pytest.fixture
def sign_in(shared):
    def signed_in(client):
        browser = Api(base_url=f"{shared.running('api')[0].url}/console/", trust_env=False, timeout=60)
        answer = browser.expect(200, "POST", "session", headers={"authorization": client.headers["authorization"]})
        browser.headers[PROOF] = answer["proof"]
        return browser

    return signed_in


def test_the_files_need_no_key_and_the_data_does(api):
    with Api(base_url=api.base_url, trust_env=False, follow_redirects=True) as stranger:
        page = stranger.get("/console")
        assert page.url.path == "/console/" and "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        for name in re.findall(r'(?:href|src)="([^"]+)"', page.text):
            assert stranger.get(f"/console/{name}").content == (FOLDER.parent / name).read_bytes()
        stranger.expect(404, "GET", "/console/static/%2E%2E/routes.py")
        for path in PAGES:
            stranger.expect(401, "GET", f"/console/{path}")
        stranger.expect(401, "POST", "/console/session", headers={"authorization": "Bearer no-such-key"})
    assert not [path for path in api.get("/openapi.json").json()["paths"] if "console" in path]


def test_neither_half_of_a_session_works_alone(api, sign_in):
    browser, other = sign_in(api), sign_in(api)
    [(name, cookie)], proof = browser.cookies.items(), browser.headers[PROOF]
    body = task_body(external_id=unique())
    for headers in (
        {"cookie": f"{name}={cookie}"},  # All that another site's form could send.
        {"cookie": f"{name}={cookie}", PROOF: proof[:8]},
        {"cookie": f"{name}={cookie}", PROOF: other.headers[PROOF]},
        {PROOF: proof},
    ):
        assert (
            httpx.post(f"{browser.base_url}api/tasks", json=body, headers=headers, trust_env=False).status_code == 401
        )
    assert api.ids(external_id=body["external_id"]) == []
    assert (
        "access-control-allow-origin" not in browser.options("api/tasks", headers={"origin": "http://a.test"}).headers
    )
    browser.expect(202, "POST", "api/tasks", json=body)
    browser.expect(401, "POST", "api/console/session")  # Or a session could prolong itself.


def test_the_cookie_is_hidden_from_scripts_and_holds_no_key(shared, api):
    for origin, secure in (("http://spool.test", False), ("https://spool.test", True)):
        cookie = api.post("/console/session", headers={"origin": origin}).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and ("Secure" in cookie) == secure
        assert shared.api_key not in cookie


def test_a_session_works_on_every_replica_until_sign_out(shared, api, sign_in):
    [second] = shared.start("api")
    try:
        browser = sign_in(api)
        kept = {"cookie": "=".join(*browser.cookies.items())}
        browser.expect(200, "GET", f"{second.url}/console/api/tenant")
        browser.expect(204, "DELETE", "session")
        assert not browser.cookies
        browser.expect(401, "GET", "session", headers=kept)
        eventually(lambda: browser.get(f"{second.url}/console/session", headers=kept).status_code == 401)
    finally:
        second.stop()


def test_sessions_end_with_age_and_are_bounded_for_a_key(shared, sign_in):
    client = shared.new_tenant()
    of_key = f"key_id = (SELECT id FROM api_keys WHERE tenant = '{client.tenant}')"
    old = sign_in(client)
    shared.sql(f"UPDATE console_sessions SET expires_at = now() WHERE {of_key}")
    eventually(lambda: old.get("session").status_code == 401)
    shared.sql(
        f"""
        INSERT INTO console_sessions SELECT sha256((tenant || n)::bytea), id, now() + interval '1 hour'
        FROM api_keys, generate_series(1, {MOST_FOR_A_KEY}) AS n WHERE tenant = '{client.tenant}'
        """
    )
    sign_in(client).expect(200, "GET", "session")
    assert shared.count("console_sessions", of_key) == MOST_FOR_A_KEY


def test_a_tenant_sees_only_its_own(shared, admin, sign_in):
    owner, stranger = shared.new_tenant(), shared.new_tenant(models=[])
    failed, _ = owner.run({"status": 400}, prompt="Mine alone"), owner.run()
    owner.submit(not_before="2100-01-01T00:00:00Z")
    own, other = sign_in(owner), sign_in(stranger)

    def seen(browser):
        overview = browser.expect(200, "GET", "overview")
        assert "system" not in overview and not any("spent" in model for model in overview["models"])
        return (
            [overview["queued"], overview["dead_letters"], overview["totals"]["succeeded"], len(overview["models"])],
            [len(browser.ids(path, tenant=owner.tenant)) for path in ("tasks", "dead-letters", "api/tasks")],
            [cause["tenant"] for cause in browser.expect(200, "GET", "dead-letters/causes")["data"]],
            browser.expect(200, "GET", "session")["tenants"],
        )

    assert seen(own) == ([1, 1, 1, 1], [3, 1, 3], [owner.tenant], [])
    assert seen(other) == ([0, 0, 0, 0], [0, 0, 0], [], [])
    other.expect(404, "POST", f"api/tasks/{failed['id']}/requeue")
    own.expect(403, "GET", "api/admin/overview")
    [letter] = sign_in(admin).expect(200, "GET", "dead-letters", params={"tenant": owner.tenant})["data"]
    assert letter["excerpt"] == "Mine alone"


def test_a_session_cannot_make_itself_a_key(admin, sign_in):
    sign_in(admin).expect(403, "POST", "api/admin/keys", json={"admin": True})
