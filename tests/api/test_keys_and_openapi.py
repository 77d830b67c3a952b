import re

import httpx
import pytest

from app import schemas
from tests.harness import task_body

OPEN_PATHS = {"/healthz", "/readyz"}
SOME_ID = schemas.EXAMPLE_TASK["id"]


@pytest.fixture
def document(api):
    return httpx.get(api.base_url.join("/openapi.json"), trust_env=False).json()


def operations(document):
    return [(method, path, each) for path, methods in document["paths"].items() for method, each in methods.items()]


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong-key-wrong-key", "Basic abc"])
def test_every_route_but_health_needs_a_key(api, document, authorization):
    headers = {"authorization": authorization} if authorization else {}
    with httpx.Client(base_url=api.base_url, headers=headers, trust_env=False) as stranger:
        for method, path, operation in operations(document):
            response = stranger.request(method, re.sub(r"\{\w+\}", SOME_ID, path), content=b"{")
            assert response.status_code == (200 if path in OPEN_PATHS else 401), (method, path)
            assert ("security" in operation) == (path not in OPEN_PATHS)
        assert stranger.get("/docs").status_code == 200


def test_admin_routes_refuse_a_tenant_key(api, document):
    admin_routes = [(method, path) for method, path, _ in operations(document) if path.startswith("/admin")]
    assert len(admin_routes) >= 5
    for method, path in admin_routes:
        api.expect(403, method, re.sub(r"\{\w+\}", SOME_ID, path), json={})


def test_the_document_is_complete(document):
    known = document["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/([\w-]+)", str(document))) <= known.keys()
    assert "HTTPValidationError" not in known  # Errors are problems, not FastAPI's own shape.
    for method, path, operation in operations(document):
        assert operation["summary"] and operation["description"], (method, path)
        assert all(answer["description"] for answer in operation["responses"].values())


def test_the_examples_are_accepted_and_the_answers_are_as_documented(api, admin, document):
    known = document["components"]["schemas"]
    api.expect(202, "POST", "/tasks", json=known["Submission"]["examples"][0])
    api.expect(202, "POST", "/tasks/bulk", json=known["BulkSubmission"]["examples"][0])
    admin.expect(200, "POST", "/admin/dead-letters/requeue", json=known["DeadLetterSelection"]["examples"][0])
    for task in (api.submit(), api.run(), api.run({"status": 400}), schemas.EXAMPLE_TASK):
        assert task.keys() == schemas.Task.model_fields.keys()
        schemas.Task.model_validate(task)


def test_changing_a_key_in_the_settings_revokes_the_old_one(deploy):
    spool = deploy("api")
    spool.roles[0].stop()
    spool.start("api", api_key="a-new-key-of-some-length")
    spool.client("a-new-key-of-some-length").expect(202, "POST", "/tasks", json=task_body())
    spool.client(spool.api_key).expect(401, "GET", "/tasks")
    spool.client(spool.admin_key).expect(200, "GET", "/admin/dead-letters")
    assert spool.api_key not in str(spool.sql("SELECT api_keys::text FROM api_keys"))
