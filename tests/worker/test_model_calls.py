import json
from datetime import datetime

import pytest

from cli.scripted.server import completion
from cli.stack.ports import free_port
from cli.stack.throwaway import KINDS
from tests.harness import eventually, task_body, unique


def test_the_provider_gets_the_messages_parameters_and_key(api, scripted):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5_000_000}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": (key := unique())}, image], "name": "reader"},
    ]
    fields = {"max_tokens": 7, "temperature": 0, "params": {"top_p": 0.5, "seed": 2**70}, "metadata": {"ours": 1}}
    assert api.run(prompt=None, messages=messages, **fields)["status"] == "succeeded"
    [call] = scripted.calls(key)
    expected = {"model": "scripted", "messages": messages, "max_tokens": 7, "temperature": 0, "top_p": 0.5}
    assert json.loads(call["body"]) == expected | {"seed": 2**70}
    assert (call["url"], call["headers"]["authorization"]) == ("/v1/chat/completions", "Bearer sk-provider-secret")


def test_passing_failures_are_retried_through_the_retry_topic(shared, api):
    task = api.run({"status": 503}, {"hang_up": True}, {"raw": "<html>"}, {})
    assert (task["status"], task["attempts"], task["error"]) == ("succeeded", 4, None)
    attempts = api.attempts(task)
    assert [(each["http_status"], each["possibly_billed"]) for each in attempts] == [
        (503, False),
        (None, True),
        (200, True),
        (200, False),
    ]
    assert attempts[0]["error"] == {"type": "provider_error", "message": "HTTP 503: Scripted 503."}
    assert {each["message"]["topic"] for each in attempts[1:]} == {f"{shared.jobs_topic}.retry"}


def test_attempts_run_out(api, scripted):
    task = api.run({"status": 500}, prompt=(prompt := unique()), max_attempts=3)
    assert (task["status"], task["attempts"], task["error"]["type"]) == ("failed", 3, "provider_error")
    assert len(scripted.calls(prompt)) == 3


def test_retry_after_is_waited_out_in_the_outbox_while_others_run(deploy, scripted):
    spool = deploy(*KINDS, concurrency=1, topic_partitions=1)
    task = spool.api.submit({"status": 503, "headers": {"retry-after": "3600"}}, {})
    waiting = spool.api.until_waiting(task, "retry")
    called = datetime.fromisoformat(spool.api.attempts(task)[0]["started_at"])
    assert waiting["reason"] == "retry"
    assert 3600 <= (datetime.fromisoformat(waiting["until"]) - called).total_seconds() < 3900
    assert spool.api.run()["status"] == "succeeded"
    assert spool.api.read(task)["attempts"] == 1
    spool.make_due()
    assert spool.api.wait(task)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("step", "error_type"),
    [
        ({"status": 400}, "invalid_request"),
        ({"status": 400, "json": {"error": {"code": "context_length_exceeded", "message": "Long"}}}, "context_length"),
        ({"json": completion(None, "content_filter")}, "content_filtered"),
        ({"json": completion("", "length")}, "invalid_output"),
        ({"size": 2_000_000}, "invalid_output"),
    ],
)
def test_a_request_at_fault_is_not_retried(api, step, error_type):
    task = api.run(step)
    assert (task["status"], task["attempts"], task["error"]["type"]) == ("failed", 1, error_type)


@pytest.mark.parametrize("step", [{"content": "  "}, {"json": {"error": {"code": 502, "message": "Upstream"}}}])
def test_a_200_without_an_answer_is_no_success(api, step):
    assert api.outcomes(api.run(step, {})) == ["failed", "succeeded"]


def test_the_deadline_covers_a_server_that_trickles(api):
    task = api.run({"trickle": 0.05}, timeout_seconds=0.5, max_attempts=1)
    assert task["error"] == {"type": "timeout", "message": "No whole answer within 0.5 s."}
    assert api.attempts(task)[0]["possibly_billed"] is True


def test_a_call_that_never_connected_was_not_billed_and_parks_the_model(deploy):
    api = deploy(*KINDS, model_base_url=f"http://127.0.0.1:{free_port()}/v1").api
    task = api.submit(max_attempts=1)
    api.until_waiting(task, "provider_outage")
    [attempt] = api.attempts(task)
    assert attempt["error"]["message"].startswith("Could not connect") and not attempt["possibly_billed"]


def test_odd_text_in_answers_and_errors_fails_no_neighbour(api, scripted):
    odd, gate = "a\0b \ud83d 😀 你好", unique()
    bodies = [
        task_body({"gate": gate, "raw": json.dumps(completion(odd))}),
        task_body({"gate": gate, "status": 400, "raw": json.dumps({"error": {"message": odd}})}),
        task_body({"gate": gate, "raw": json.dumps(completion("caf#")).replace("#", "\xe9")}),
        task_body({"gate": gate, "json": completion("ok") | {"usage": {"prompt_tokens": 2**40}, "model": 3}}),
        task_body({"gate": gate, "reason": "R\xe9ussi"}),
    ]
    tasks = api.submit_many(bodies)
    eventually(lambda: all(scripted.calls(body["prompt"]) for body in bodies))
    scripted.open_gate(gate)
    answer, error, latin, numbers, neighbour = map(api.wait, tasks)
    assert answer["result"]["text"] == "a\0b \ufffd 😀 你好"
    assert error["error"]["message"] == "HTTP 400: a\ufffdb \ufffd 😀 你好"
    assert latin["result"]["text"] == "caf\ufffd"
    assert (numbers["result"]["usage"]["input_tokens"], numbers["result"]["model"]) == (None, "scripted")
    assert neighbour["status"] == "succeeded"


def test_a_provider_key_quoted_in_an_error_is_not_passed_on(api):
    task = api.run({"status": 401, "json": {"error": {"message": "Bad key sk-provider-secret"}}}, max_attempts=1)
    assert task["error"]["message"] == "HTTP 401: Bad key [key]"


def test_each_attempt_is_one_log_line(shared, api):
    task = api.run({"status": 500}, {})
    lines = eventually(lambda: [each for each in shared.logs("worker", "attempt") if each.get("task_id") == task["id"]])
    assert [(line["attempt"], line["error_type"]) for line in lines] == [(1, "provider_error"), (2, None)]
    for line, attempt in zip(lines, api.attempts(task), strict=True):
        assert {name: line[name] for name in ("topic", "partition", "offset")} == attempt["message"]
        assert (line["group"], line["model"]) == (shared.topics.worker_group, "default")
        assert line["duration_ms"] > 0
