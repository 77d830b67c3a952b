import json

import pytest

from tests.harness import task_body

MEGABYTE = 1024 * 1024


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ("", 400, "body"),
        ('{"prompt": "a", "max_tokens": tru}', 400, "max_tokens"),
        ('{"prompt": "unclosed', 400, "prompt"),
        (b'{"prompt": "caf\xe9"}', 400, "prompt"),
        ("[]", 422, "body"),
        ("{}", 422, "prompt"),
        ('{"prompt": ""}', 422, "prompt"),
        ('{"prompt": " \\n"}', 422, "prompt"),
        ('{"prompt": 7}', 422, "prompt"),
        ('{"prompt": "a", "messages": [{"role": "user", "content": "a"}]}', 422, "messages"),
        ('{"messages": []}', 422, "messages"),
        ('{"messages": [{"role": "system", "content": " "}, {"role": "assistant"}]}', 422, "messages"),
        ('{"messages": [{"role": "user", "content": [{"type": "text", "text": ""}]}]}', 422, "messages.0"),
        ('{"prompt": "a", "params": {"temperature": 99}}', 422, "temperature"),
        ('{"prompt": "a", "lane": "fast"}', 422, "lane"),
        ('{"messages": [{"role": "user", "content": ""}]}', 422, "messages.0"),
        ('{"messages": [{"role": "user", "content": [1]}]}', 422, "messages.0"),
        ('{"messages": [{"role": "boss", "content": "a"}]}', 422, "messages.0.role"),
        ('{"prompt": "a", "max_tokens": "7"}', 422, "max_tokens"),
        ('{"prompt": "a", "max_tokens": 0}', 422, "max_tokens"),
        ('{"prompt": "a", "temperature": NaN}', 422, "temperature"),
        ('{"prompt": "a", "metadata": {"a": Infinity}}', 422, "metadata"),
        ('{"prompt": "a", "model": "nope"}', 422, "model"),
        ('{"prompt": "a", "promt": "a"}', 422, "promt"),
        ('{"prompt": "a", "params": {"stream": true}}', 422, "stream"),
        ('{"prompt": "a", "params": {"max_completion_tokens": 9}}', 422, "max_completion_tokens"),
        ('{"prompt": "a", "external_id": "a\\u0000"}', 422, "external_id"),
        ('{"prompt": "a", "webhook_url": "ftp://example.com"}', 422, "webhook_url"),
        ('{"prompt": "a", "webhook_url": ""}', 422, "webhook_url"),
        pytest.param(json.dumps({"prompt": "a", "metadata": {"a": "x" * 20_000}}), 422, "metadata", id="metadata"),
        pytest.param(f'{{"prompt": "a", "params": {{"a": {nested(70)}}}}}', 422, "params", id="deep"),
        pytest.param(f'{{"prompt": "a", "metadata": {{"a": {nested(100_000)}}}}}', 422, "metadata", id="deeper"),
        pytest.param('{"prompt": "a", "params": {"a": [' + "0," * 600_000 + "0]}}", 413, "values", id="wide"),
        pytest.param(json.dumps({"prompt": "x" * 16 * MEGABYTE}), 413, "body", id="large"),
    ],
)
def test_bad_input_is_refused_by_name_and_stores_nothing(shared, api, body, status, named):
    before = shared.count("tasks")
    response = api.post("/tasks", content=body)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    assert named in response.json()["detail"]
    assert shared.count("tasks") == before


def test_a_chunked_body_over_the_limit_is_refused(api):
    assert api.post("/tasks", content=(b" " * MEGABYTE for _ in range(17))).status_code == 413


def test_a_large_prompt_full_of_commas_is_not_taken_for_many_values(api):
    assert api.run(prompt=task_body()["prompt"] + '1,"2",[' * 600_000)["status"] == "succeeded"


def test_a_body_saved_with_a_byte_order_mark_is_read(api):
    api.expect(
        202, "POST", "/tasks", content=json.dumps(task_body(), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    )


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("limit=0", "limit"),
        ("status=done", "status"),
        ("cursor=x", "cursor"),
        ("stat=failed", "stat"),
        ("model=%00", "model"),
    ],
)
def test_a_bad_query_is_refused_by_name(api, query, named):
    assert api.expect(422, "GET", f"/tasks?{query}")["errors"][0]["field"] == named


@pytest.mark.parametrize("task_id", ["nope", "019b7d2e-5f3a-7b21-8c4d-2e9f6a1b0c57", "%00"])
def test_an_unknown_task_is_404(api, task_id):
    assert api.expect(404, "GET", f"/tasks/{task_id}")["detail"] == "There is no such task."
    api.expect(404, "POST", f"/tasks/{task_id}/cancel")
