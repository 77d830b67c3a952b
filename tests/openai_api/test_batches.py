"""Batches through the stock SDK."""

import json

import openai
import pytest
from openai.types import Batch
from openai.types.chat import ChatCompletion
from standardwebhooks import Webhook

from tests.harness import eventually, unique
from tests.openai_api.conftest import CHAT, Sdk, content_of, counts, line

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "count", "schema": SCHEMA}}


def test_each_line_ends_in_the_output_file_or_the_error_file(shared, sdk, scripted):
    label = unique()
    lines = [line(f"good-{number}", prompt=f"{label} {number}") for number in range(100)] + [
        line("refused", {"status": 400}),
        line("fenced", {"content": '```json\n{"n": 1}\n```'}, response_format=FORMAT),
        line("too-many", n=2),
        line("round-the-cap", num_predict=10**6),
    ]
    created = sdk.start(lines, metadata={"job": "nightly"}, extra_body={"webhook_url": scripted.webhook_url(label)})
    assert (created.status, created.expires_at - created.created_at) == ("validating", 86_400)

    batch = sdk.ended(created)
    Batch.model_validate(batch.to_dict())
    assert (batch.status, counts(batch), batch.metadata) == ("completed", (104, 101, 3), {"job": "nightly"})
    assert (batch.usage.input_tokens, batch.usage.output_tokens, batch.cost) == (101 * 16, 101 * 40, None)
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    output, errors = sdk.lines(batch.output_file_id), sdk.lines(batch.error_file_id)
    assert len(output) == 101 and len(scripted.calls(label)) == 100
    for number in range(100):
        assert content_of(output[f"good-{number}"]).endswith(f"to {label} {number}")
    ChatCompletion.model_validate(output["fenced"]["response"]["body"])
    assert content_of(output["fenced"]) == '{"n":1}'
    assert {name: (each["response"]["status_code"], each["error"]) for name, each in errors.items()} == dict.fromkeys(
        ["refused", "too-many", "round-the-cap"], (400, None)
    )
    assert "num_predict" in errors["round-the-cap"]["response"]["body"]["error"]["message"]

    task = sdk.api.read({"id": errors["refused"]["response"]["request_id"]})
    assert (task["lane"], task["metadata"]) == ("batch", {"batch_id": batch.id, "custom_id": "refused"})
    assert task["dismissed_at"]
    [call] = eventually(lambda: scripted.webhooks(label))
    event = Webhook(shared.webhook_secret).verify(call["body"], call["headers"])
    assert (event["type"], event["data"]) == ("batch.completed", batch.to_dict())
    [delivery] = sdk.api.expect(200, "GET", f"/v1/batches/{batch.id}/webhooks")["data"]
    assert delivery["id"] == call["headers"]["webhook-id"]


def test_results_can_be_followed_while_it_runs(sdk, scripted):
    gate = unique()
    lines = [line(str(number), {"status": 400} if number % 3 == 0 else {}) for number in range(10)]
    batch = sdk.start([*lines, line("slow", {"gate": gate})], completion_window="none")
    running = sdk.until(batch, lambda now: counts(now) == (11, 6, 4))
    assert (running.status, running.expires_at, running.output_file_id) == ("in_progress", None, None)
    assert running.usage.total_tokens == 6 * 56 and running.seconds_left >= 0

    seen, page = [], {"last_id": "", "has_more": True}
    while page["has_more"]:
        page = sdk.results(batch, after=page["last_id"], limit=3)
        seen += page["data"]
    assert sorted(each["custom_id"] for each in seen) == list("0123456789")
    assert sdk.results(batch, after=page["last_id"]) == page | {"data": []}
    scripted.open_gate(gate)
    batch = sdk.ended(batch)
    seen += sdk.results(batch, after=page["last_id"])["data"]
    assert {each["custom_id"]: each for each in seen} == sdk.lines(batch.output_file_id) | sdk.lines(
        batch.error_file_id
    )


@pytest.mark.parametrize("how", ["cancelled", "expired"])
def test_a_stopped_batch_keeps_its_results_and_a_retry_runs_only_the_rest(shared, scripted, how):
    sdk, gate, label = Sdk(shared.new_tenant(max_unfinished=8)), unique(), unique()
    lines = [line("done", prompt=f"{label} done"), line("flaky", {"status": 400}, {})]
    batch = sdk.start(lines + [line(str(n), {"gate": gate}, prompt=f"{gate} {n}") for n in range(10)])
    sdk.until(batch, lambda now: counts(now) == (12, 1, 1))
    eventually(lambda: len(scripted.calls(gate)) == 4)
    sdk.api.run()  # Half of its cap is left for other work.
    with pytest.raises(openai.ConflictError, match="has not ended"):
        sdk.retry(batch)
    if how == "cancelled":
        assert sdk.batches.cancel(batch.id).status == "cancelling"
    else:
        shared.sql("UPDATE batches SET expires_at = now() WHERE tenant = %s", sdk.api.tenant)
    batch = sdk.ended(batch)
    assert (batch.status, counts(batch)) == (how, (12, 1, 11)) and getattr(batch, f"{how}_at")
    assert sdk.lines(batch.output_file_id).keys() == {"done"}
    errors = sdk.lines(batch.error_file_id)
    assert {(errors[str(n)]["response"], errors[str(n)]["error"]["code"]) for n in range(10)} == {
        (None, f"batch_{how}")
    }
    eventually(lambda: all(call.get("abandoned") for call in scripted.calls(gate)))

    scripted.open_gate(gate)
    again = sdk.ended(sdk.retry(batch))
    assert (again.status, counts(again), again.retry_of, again.error_file_id) == (
        "completed",
        (11, 11, 0),
        batch.id,
        None,
    )
    assert sdk.lines(again.output_file_id).keys() == errors.keys()
    assert sdk.retry(batch).id == sdk.batches.retrieve(batch.id).retried_by == again.id
    assert len(scripted.calls(label)) == 1
    with pytest.raises(openai.ConflictError, match="Every line"):
        sdk.retry(again)
    with pytest.raises(openai.ConflictError, match="already ended"):
        sdk.batches.cancel(again.id)


def test_one_bad_line_fails_the_batch_before_any_call_and_each_is_named(sdk, scripted):
    good = line("a", prompt=(prompt := unique()))
    lines = [
        good,
        good | {"custom_id": "b", "url": "/v1/embeddings"},
        {"method": "POST", "url": CHAT, "body": {}},
        line("c", model="no-such-model"),
        line("d", stream=True),
        good,
        good | {"custom_id": 7},
        good | {"custom_id": "e", "method": "GET"},
    ]
    content = "\n".join(map(json.dumps, lines)).encode() + b'\n\n{"custom_id": "f", \n[]\n{"custom_id": "\xe9"}'
    batch = sdk.run(content)
    assert (batch.status, counts(batch), batch.output_file_id, batch.error_file_id) == ("failed", (0, 0, 0), None, None)
    assert [(error.line, error.code) for error in batch.errors.data] == [
        (2, "invalid_url"),
        (3, "missing_required_parameter"),
        (4, "model_not_found"),
        (5, "streaming_unsupported"),
        (6, "duplicate_custom_id"),
        (7, "invalid_request"),
        (8, "invalid_method"),
        (10, "invalid_json_line"),
        (11, "invalid_json_line"),
        (12, "invalid_json_line"),
    ]
    assert "UTF-8" in batch.errors.data[-1].message
    assert "UTF-16" in sdk.run(json.dumps(good).encode("utf-16")).errors.data[0].message
    assert sdk.run(b"\n \n").errors.data[0].code == "empty_file"
    assert scripted.calls(prompt) == []


def test_a_file_as_people_save_it_reads_like_a_clean_one(sdk):
    text = "one\u2028two\u0085three"
    lines = [json.dumps(line(str(n), {"content": text}, prompt=text), ensure_ascii=False) for n in range(3)]
    batch = sdk.run("\ufeff{}\r\n\r\n  \r\n{}\r\ufeff{}".format(*lines).encode())
    assert [content_of(each) for each in sdk.lines(batch.output_file_id).values()] == [text] * 3


def test_the_same_key_gives_the_same_file_and_batch_and_lists_page(shared):
    sdk, keyed, lines = Sdk(shared.new_tenant()), {"extra_headers": {"Idempotency-Key": "k"}}, [line("a")]
    file = sdk.upload(lines, **keyed)
    assert sdk.upload(lines, **keyed) == file
    wanted = {"input_file_id": file.id, "endpoint": CHAT, "completion_window": "7d"}
    first = sdk.batches.create(**wanted, **keyed)
    assert sdk.batches.create(**wanted, **keyed).id == first.id
    assert first.expires_at - first.created_at == 7 * 86_400
    with pytest.raises(openai.BadRequestError, match="different request"):
        sdk.upload([line("b")], **keyed)
    with pytest.raises(openai.BadRequestError, match="different request"):
        sdk.batches.create(**wanted | {"completion_window": "1h"}, **keyed)

    made = [first, *(sdk.batches.create(**wanted) for _ in range(2))]
    assert [each.id for each in sdk.batches.list(limit=2)] == [each.id for each in reversed(made)]
    outputs = [sdk.ended(each).output_file_id for each in made]
    assert [each.id for each in sdk.files.list(limit=2, order="asc")] == [file.id, *outputs]
    assert [each.id for each in sdk.files.list(limit=2, purpose="batch_output")] == outputs[::-1]
    assert shared.count("files", f"tenant = '{sdk.api.tenant}' AND purpose = 'batch'") == 1


def test_a_tenants_allow_lists_and_cap_bind_its_batches(shared, admin):
    with pytest.raises(openai.PermissionDeniedError, match="may not use batch"):
        Sdk(shared.new_tenant(lanes=["default"])).start([line("a")])
    barred = Sdk(shared.new_tenant(models=[]))
    assert barred.run([line("a")]).errors.data[0].code == "model_not_found"
    assert barred.models.list().data == []

    sdk = Sdk(shared.new_tenant(max_unfinished=0))
    batch = sdk.until(sdk.start([line(str(number)) for number in range(5)]), lambda now: now.waiting == "tenant_cap")
    admin.expect(200, "PATCH", f"/admin/tenants/{sdk.api.tenant}", json={"max_unfinished": 4})
    assert counts(sdk.ended(batch)) == (5, 5, 0)
    assert Sdk(admin).batches.retrieve(batch.id).tenant == sdk.api.tenant
