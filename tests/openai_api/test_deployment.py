"""What needs settings of its own: prices, a model for embeddings, small limits, a content store, two relays."""

import contextlib

import openai
import pytest

from cli.stack.throwaway import KINDS
from tests.conftest import QUICK
from tests.harness import Deployment, eventually, unique
from tests.openai_api.conftest import Sdk, content_of, counts, jsonl, line
from tests.tenants.test_retention import tables_that_mention

EMBEDDINGS = "/v1/embeddings"
FORM = {"content-type": "multipart/form-data; boundary=x"}


@pytest.fixture(scope="module")
def own(data_dir, tmp_path_factory, postgres, kafka, scripted):
    models = {
        "chat": {"name": unique("chat"), "input_price": 1000, "output_price": 10_000, "max_tokens": 40},
        "narrow": {"name": unique("narrow"), "concurrency": 2},
        "vectors": {"name": unique("embed"), "input_price": 1000, "output_price": 0},
    }
    settings = QUICK | {
        "models": {name: model | {"base_url": scripted.base_url} for name, model in models.items()},
        "model_base_url": None,
        "default_model": "chat",
        "max_file_bytes": 3_000_000,
        "max_file_lines": 2000,
        "max_request_bytes": 1_000_000,
        "content_store": str(tmp_path_factory.mktemp("content")),
    }
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as own:
        own.migrate()
        own.start(*KINDS, "relay")
        yield own


@pytest.fixture
def sdk(own):
    with Sdk(own.api) as sdk:
        yield sdk


def test_models_are_listed_with_their_prices(own, sdk):
    listed = {model.id: model for model in sdk.models.list()}
    assert [(name, model.default, model.input_price, model.max_tokens) for name, model in listed.items()] == [
        ("chat", True, 1000, 40),
        ("narrow", False, None, None),
        ("vectors", False, 1000, None),
    ]
    assert sdk.models.retrieve(listed["narrow"].name) == listed["narrow"]
    limited = Sdk(own.new_tenant(models=["narrow"]))
    assert [model.id for model in limited.models.list()] == ["narrow"]
    with pytest.raises(openai.PermissionDeniedError):
        limited.chat.completions.create(model="chat", messages=[{"role": "user", "content": "Hi"}])


def test_two_relays_run_each_line_once_and_large_lines_pass_through_the_content_store(own, sdk, scripted):
    label = unique()
    lines = [line(str(number), prompt=f"{label} {number} {'.' * 900}") for number in range(1000)]
    lines[500] = line("500", {"size": 600_000}, prompt=f"{label} {'.' * 600_000}")
    batch = sdk.run(lines)
    assert (counts(batch), batch.model) == ((1000, 1000, 0), "chat")
    assert batch.cost == pytest.approx(1000 * (16 * 0.001 + 40 * 0.01))
    assert sdk.files.content(batch.input_file_id).content == jsonl(lines)
    output = sdk.lines(batch.output_file_id)
    assert len(output) == len(scripted.calls(label)) == 1000
    assert len(content_of(output["500"])) > 600_000 and own.count("task_results", "object IS NOT NULL") == 1
    assert sdk.run([line("a"), line("b", model="narrow")]).errors.data[0].code == "mismatched_model"


def test_a_small_batch_passes_a_large_one(sdk):
    large = sdk.start([line(str(number), {"delay": 0.02}, model="narrow") for number in range(2000)])
    sdk.until(large, lambda now: now.request_counts.completed)
    sdk.files.delete(large.input_file_id)  # It goes on reading it.
    assert counts(sdk.run([line("small", model="narrow")])) == (1, 1, 0)
    assert sdk.batches.cancel(large.id).request_counts.completed < 1000
    total, completed, failed = counts(large := sdk.ended(large))
    assert total == completed + failed == len(sdk.lines(large.output_file_id) | sdk.lines(large.error_file_id))


def test_an_embeddings_batch_waits_out_an_outage_that_began_before_its_first_call(own, sdk, scripted):
    name = own.settings.models["vectors"].name
    scripted.set_rule(name, step={"status": 503})
    inputs = {"text": "river", "list": ["a", "bc"], "empty": ""}
    batch = sdk.start([line(key, url=EMBEDDINGS, model=name, input=inputs[key]) for key in inputs], endpoint=EMBEDDINGS)
    assert sdk.until(batch, lambda now: now.waiting == "provider_outage").seconds_left is None
    scripted.set_rule(name)
    batch = sdk.ended(batch)
    assert (counts(batch), batch.usage.total_tokens, batch.cost) == ((3, 2, 1), 32, 0.032)
    body = sdk.lines(batch.output_file_id)["list"]["response"]["body"]
    assert [each["embedding"] for each in body["data"]] == [[1, 0.5], [2, 0.5]]
    assert own.count("tasks", "model = 'vectors' AND failures > 0") == 0
    assert sdk.embeddings.create(model="vectors", input="lake").data[0].embedding == [4, 0.5]


def test_files_outlive_their_tasks_and_deleting_them_leaves_nothing(own, sdk):
    secret = unique("secret")
    flaky = line("flaky", {"status": 400}, {}, prompt=f"{secret} 1")
    batch = sdk.run([flaky, line("erased", prompt=f"{secret} 2"), line("kept", prompt=f"{secret} 3")])
    output, errors = sdk.lines(batch.output_file_id), sdk.lines(batch.error_file_id)
    sdk.api.expect(204, "DELETE", f"/tasks/{output['erased']['response']['request_id']}")
    requeued = sdk.api.expect(200, "POST", f"/tasks/{errors['flaky']['response']['request_id']}/requeue")
    assert sdk.api.wait(requeued)["status"] == "succeeded"
    assert (sdk.lines(batch.output_file_id), sdk.lines(batch.error_file_id)) == (output, errors)
    assert sdk.batches.retrieve(batch.id) == batch

    for file_id in (batch.input_file_id, batch.output_file_id, batch.error_file_id):
        assert sdk.files.delete(file_id).deleted
        with pytest.raises(openai.NotFoundError):
            sdk.files.content(file_id)
    assert tables_that_mention(own, secret) == set()
    sdk.api.expect(409, "GET", f"/v1/batches/{batch.id}/results")
    sdk.api.expect(409, "POST", f"/v1/batches/{batch.id}/retry")


def test_a_refused_upload_leaves_nothing(own):
    sdk = Sdk(own.new_tenant())
    for content, problem in [
        (b"." * 3_100_000, "3,000,000 bytes"),
        ((b"." * 999 + b"\n") * 300 + b"{}\n" * 1701, "2,000 lines"),
        (b"\n" * 10_000, "2,000 lines"),
        (b"{}\r\n" + b"." * 1_000_001, "line 2 is over"),
    ]:
        with pytest.raises(openai.APIStatusError, match=problem) as refused:
            sdk.upload(content)
        assert refused.value.status_code == 413
    with pytest.raises(openai.BadRequestError, match="purpose"):
        sdk.files.create(file=b"{}", purpose="fine-tune")
    with pytest.raises(openai.BadRequestError, match="empty"):
        sdk.upload(b"")
    start = b'--x\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
    rows = (b"." * 9999 + b"\n") * 50
    assert "whole" in sdk.api.expect(400, "POST", "/v1/files", content=start + rows, headers=FORM)["error"]["message"]
    sdk.api.expect(413, "POST", "/v1/files", content=iter([start, *[rows] * 7]), headers=FORM)  # Of no stated length.
    sdk.api.expect(400, "POST", "/v1/files", json={})
    eventually(lambda: own.count("files", f"tenant = '{sdk.api.tenant}'") == 0)

    file = sdk.upload(b"{}\n" * 2000, expires_after={"anchor": "created_at", "seconds": 3600})
    assert (file.bytes, file.filename, file.expires_at - file.created_at) == (6000, "input.jsonl", 3600)
    assert sdk.files.wait_for_processing(file.id) == file
