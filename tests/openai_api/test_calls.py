"""Chat completions, models and errors, through the stock SDK."""

import contextlib
import json
from http.client import HTTPConnection

import openai
import pytest
from pydantic import BaseModel

from cli.scripted.server import completion
from tests.harness import eventually, unique
from tests.openai_api.conftest import CHAT

TRACE = "0af7651916cd43dd8448eb211c80319c"
CALL = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": '{"city": "Oslo"}'}}


def asking(*script, prompt=None, **fields):
    messages = [{"role": "user", "content": prompt or unique()}]
    return {"model": "default", "messages": messages, "extra_body": {"script": script}, **fields}


def test_a_call_is_a_task_with_retries_and_the_callers_trace(shared, sdk, scripted):
    prompt, headers = unique(), {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
    wanted = asking({"status": 500}, {"content": "Hi"}, prompt=prompt, max_completion_tokens=7, top_p=0.5, stop=None)
    answer = sdk.chat.completions.create(**wanted, extra_headers=headers)
    assert (answer.choices[0].message.content, answer.usage.total_tokens) == ("Hi", 56)
    sent = json.loads(scripted.calls(prompt)[-1]["body"])
    assert (sent["max_tokens"], sent["top_p"], "stop" in sent) == (7, 0.5, False)
    assert sdk.api.outcomes({"id": answer._request_id}) == ["failed", "succeeded"]
    assert TRACE in shared.sql("SELECT traceparent FROM tasks WHERE id = %s", answer._request_id)[0][0]


def test_a_schema_is_enforced_whatever_the_model(sdk, scripted):
    class Count(BaseModel):
        n: int

    answer = sdk.chat.completions.parse(**asking({"content": '<think>Hm.</think>{"n": 2}'}), response_format=Count)
    assert answer.choices[0].message.parsed == Count(n=2)
    with pytest.raises(openai.InternalServerError) as failed:
        sdk.chat.completions.parse(**asking({"content": '{"n": "two"}'}), response_format=Count)
    assert failed.value.code == "invalid_output"
    assert len(sdk.api.attempts({"id": failed.value.request_id})) == 3  # Two repairs.


def test_a_stream_carries_text_tool_calls_and_usage(sdk):
    response = completion("Let me\u2028see.", "tool_calls")
    response["choices"][0]["message"]["tool_calls"] = [CALL]
    with sdk.chat.completions.stream(**asking({"json": response}), stream_options={"include_usage": True}) as stream:
        answer = stream.get_final_completion()
    [choice] = answer.choices
    assert (choice.message.content, choice.finish_reason) == ("Let me\u2028see.", "tool_calls")
    assert (choice.message.tool_calls[0].function.arguments, answer.usage.total_tokens) == ('{"city": "Oslo"}', 56)


def test_a_stream_is_kept_alive_and_a_late_failure_comes_as_an_event(sdk, scripted):
    gate = unique()
    stream = sdk.chat.completions.create(**asking({"gate": gate, "status": 400}), stream=True)
    assert stream.response.headers["content-type"] == "text/event-stream"
    body = {"messages": [{"role": "user", "content": unique()}], "script": [{"gate": gate}], "stream": True}
    with sdk.api.stream("POST", CHAT, json=body) as raw:
        lines = raw.iter_lines()
        assert next(lines) == ": keep-alive"
        scripted.open_gate(gate)
        assert list(filter(None, lines))[-1] == "data: [DONE]"
    with pytest.raises(openai.APIError, match="Scripted 400"):
        list(stream)


def test_a_final_failure_is_not_sent_again_and_is_no_dead_letter(sdk, scripted):
    prompt = unique()
    with pytest.raises(openai.InternalServerError) as failed:
        sdk.chat.completions.create(**asking({"content": ""}, prompt=prompt))
    task = sdk.api.read({"id": failed.value.request_id})
    assert task["dismissed_at"] and len(scripted.calls(prompt)) == task["attempts"]


def test_the_task_is_cancelled_when_its_caller_leaves_unless_it_has_a_key(shared, scripted):
    api, gate = shared.new_tenant(), unique()
    body = {"messages": [{"role": "user", "content": gate}], "script": [{"gate": gate}]}
    keyed = {"idempotency-key": "k"}
    with api.stream("POST", CHAT, json=body | {"stream": True}, headers=keyed) as left:
        kept = {"id": left.headers["x-request-id"]}
    with contextlib.closing(HTTPConnection(api.base_url.host, api.base_url.port)) as leaving:
        leaving.request("POST", CHAT, json.dumps(body), {"authorization": api.headers["authorization"]})
        eventually(lambda: len(scripted.calls(gate)) == 2)
    eventually(lambda: api.ids(status="cancelled"))
    scripted.open_gate(gate)
    again = api.post(CHAT, json=body, headers=keyed)
    assert (again.status_code, again.headers["x-request-id"], api.read(kept)["attempts"]) == (200, kept["id"], 1)


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"n": 2}, 400, "n"),
        ({"modalities": ["text", "audio"]}, 400, "modalities"),
        ({"best_of": 5}, 400, "body"),
        ({"messages": []}, 400, "messages"),
        ({"temperature": "hot"}, 400, "temperature"),
        ({"response_format": {"type": "json_schema"}}, 400, "response_format.json_schema.schema"),
        ({"model": "no-such-model"}, 404, "model"),
    ],
)
def test_what_is_not_supported_is_named(api, fields, status, param):
    error = api.expect(status, "POST", CHAT, json={"messages": [{"role": "user", "content": "Hi"}]} | fields)["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", param)


def test_every_error_under_v1_has_openais_envelope(shared, api):
    for client, status, method, path, request in [
        (shared.client("a-wrong-key-of-some-length"), 401, "GET", "/v1/models", {}),
        (api, 404, "POST", "/v1/responses", {}),
        (api, 404, "GET", "/v1/batches/nonsense", {}),
        (api, 405, "PUT", "/v1/files", {}),
        (api, 400, "GET", "/v1/batches?limit=0", {}),
        (api, 400, "POST", CHAT, {"content": b"{"}),
        (api, 413, "POST", "/v1/batches", {"content": b" " * 2_000_000}),
    ]:
        assert client.expect(status, method, path, **request)["error"].keys() == {"message", "type", "param", "code"}
