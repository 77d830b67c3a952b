import base64
import contextlib
import json
import random

import pytest

from cli.stack.throwaway import KINDS
from llmspool.content.objects import delete_loose, upload
from llmspool.content.store import Stores
from llmspool.jobs.outcomes import Success
from llmspool.refusals import Unavailable
from llmspool.tasks.content import read_request, stow, stow_answer, with_result
from llmspool.tasks.erase import erase, erase_expired
from llmspool.tasks.reading import read_task
from llmspool.tasks.submit import submit
from tests.conftest import QUICK, started
from tests.content.seaweed import Seaweed
from tests.harness import Deployment, eventually, task_body, unique
from tests.verbs import claim, new_task, report

LARGE = 600_000


@pytest.fixture(scope="module")
def s3(data_dir):
    with started(Seaweed(data_dir)) as seaweed:
        yield seaweed


@pytest.fixture(scope="module")
def stored(data_dir, postgres, kafka, scripted, s3):
    settings = QUICK | {"content_store": "s3://files/spool", "s3": s3.options, "max_request_bytes": 5_000_000}
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as deployment:
        deployment.migrate()
        deployment.start(*KINDS)
        deployment.bucket = s3.create_bucket("files")
        yield deployment


def names(deployment):
    return [each["path"] for each in deployment.bucket.list("spool").collect()]


def sent(scripted, key):
    return json.loads(scripted.calls(key)[-1]["body"])["messages"]


def test_large_content_lives_in_s3_unseen_by_clients_and_goes_with_its_task(stored, scripted):
    api, key = stored.api, unique()
    assert api.run()["status"] == "succeeded" and names(stored) == []

    body = task_body({"size": LARGE}, prompt=f"{key} {'p' * LARGE}", idempotency_key=key, external_id=key)
    body["callback_topic"] = stored.topics.results
    task = api.expect(200, "POST", "/tasks", json=body, headers={"prefer": "wait=60"})
    assert len(task["result"]["text"]) > LARGE and sent(scripted, key)[0]["content"] == body["prompt"]
    assert stored.sql("SELECT length(body) FROM task_requests WHERE task_id = %s", task["id"]) == [(0,)]
    assert stored.sql("SELECT length(result || response) FROM task_results WHERE task_id = %s", task["id"]) == [(0,)]
    assert len(names(stored)) == 3

    assert api.read(task) == api.get("/tasks", params={"external_id": key}).json()["data"][0] == task
    assert api.get(f"/tasks/{task['id']}/request").json()["messages"][0]["content"] == body["prompt"]
    assert api.get(f"/tasks/{task['id']}/response").json()["choices"][0]["message"]["content"] == task["result"]["text"]
    [event] = eventually(lambda: stored.messages(stored.topics.results))
    assert json.loads(event.value())["data"] == task
    assert api.expect(202, "POST", "/tasks", json=body) == task

    api.expect(204, "DELETE", f"/tasks/{task['id']}")
    assert names(stored) == []


def test_a_submission_may_refer_to_objects_in_the_tenants_buckets(stored, scripted):
    tenant, key = stored.new_tenant(buckets=["files/inbox"]), unique()
    image = random.Random(0).randbytes(3_000_000)
    for name, content in {
        "a b.png": image,
        "note.txt": f"\ufeff{key} 漢".encode(),
        "gbk.txt": "漢".encode("gbk"),
    }.items():
        stored.bucket.put(f"inbox/{name}", content)

    def with_images(*urls):
        parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
        return {"messages": [{"role": "user", "content": [{"type": "text", "text": f"image {key}"}, *parts]}]}

    assert tenant.run(prompt=None, prompt_url="s3://files/inbox/note.txt", thread_id="t")["status"] == "succeeded"
    assert sent(scripted, key)[0]["content"] == [{"type": "text", "text": f"{key} 漢"}]
    assert tenant.run(prompt=None, **with_images("s3://files/inbox/a b.png"))["status"] == "succeeded"
    expected = {"url": f"data:image/png;base64,{base64.b64encode(image).decode()}", "detail": "low"}
    assert sent(scripted, f"image {key}")[0]["content"][1]["image_url"] == expected
    assert "not UTF-8" in tenant.run(prompt=None, prompt_url="s3://files/inbox/gbk.txt")["error"]["message"]

    everywhere = stored.new_tenant(buckets=["files"])
    for client, status, body in (
        (tenant, 422, {"prompt_url": "s3://files/inbox/missing.txt"}),
        (tenant, 422, {"prompt_url": "s3://files/inbox/../spool/x"}),
        (tenant, 422, {"prompt_url": "file:///etc/hostname"}),
        (tenant, 422, with_images("s3://files/inbox/note.txt")),
        (tenant, 413, with_images(*["s3://files/inbox/a b.png"] * 2)),
        (tenant, 403, {"prompt_url": "s3://files/inbox-2/note.txt"}),
        (stored.api, 403, {"prompt_url": "s3://files/inbox/note.txt"}),
        (everywhere, 403, {"prompt_url": "s3://files/spool/x.request"}),
    ):
        client.expect(status, "POST", "/tasks", json=body)

    later = tenant.submit(prompt=None, prompt_url="s3://files/inbox/note.txt", not_before="2100-01-01T00:00:00Z")
    stored.bucket.delete("inbox/note.txt")
    stored.make_due()
    assert "is gone" in tenant.wait(later)["error"]["message"]
    assert tenant.run(thread_id="t")["status"] == "succeeded"


def test_without_the_store_a_task_waits_and_spends_no_attempt(stored, s3):
    task = stored.api.submit(prompt="p" * LARGE, not_before="2100-01-01T00:00:00Z")
    s3.kill()
    stored.sql("UPDATE tasks SET due_at = now() WHERE id = %s", task["id"])
    stored.make_due()
    stored.api.until_waiting(task, "object_store")
    assert stored.api.read(task)["attempts"] == 0
    stored.api.expect(503, "GET", f"/tasks/{task['id']}/request")
    assert len(stored.api.run({"size": LARGE}, prompt="q" * LARGE)["result"]["text"]) > LARGE


@pytest.fixture
def folder(spool, tmp_path):
    spool.stores = Stores(spool.settings.model_copy(update={"content_store": str(tmp_path / "content")}))
    return tmp_path / "content"


async def submit_large(spool):
    [[task]] = await submit(spool, [await stow(spool, [new_task(spool, prompt="p" * LARGE)])])
    return task.id


async def test_a_folder_serves_as_the_store_and_retention_empties_it(spool, folder):
    task_id = await submit_large(spool)
    answer = Success(result=json.dumps({"text": "a" * LARGE}).encode(), response=b"r" * LARGE)
    await stow_answer(spool, answer)
    await report(spool, await claim(spool, [task_id]), answer)
    assert (await with_result(spool, await read_task(spool.db, None, task_id))).result == answer.result
    assert await delete_loose(spool.db, spool.stores) == 0
    assert (len(list(folder.iterdir())), folder.stat().st_mode & 0o777) == (3, 0o700)

    spool.sql("UPDATE tasks SET created_at = '2020-01-01', finished_at = '2020-01-01'")
    await erase_expired(spool, "00000000-0000-0000-0000-000000000000")
    assert await delete_loose(spool.db, spool.stores) == 2
    assert list(folder.iterdir()) == []


async def test_an_upload_that_no_task_took_up_in_time_is_deleted_and_loses_nothing(spool, folder):
    await upload(spool.db, spool.stores, {"request": bytes(LARGE)})
    late = await stow(spool, [new_task(spool, prompt="p" * LARGE)])
    spool.sql("UPDATE loose_objects SET delete_at = now()")
    [[task]] = await submit(spool, [late])
    assert await delete_loose(spool.db, spool.stores) == 2
    assert list(folder.iterdir()) == []
    assert await read_request(spool, None, task.id) == late[0].body


async def test_erasing_while_the_store_is_away_is_finished_by_the_sweep(spool, folder):
    task_id, stores = await submit_large(spool), spool.stores
    spool.stores = Stores(spool.settings)
    with pytest.raises(Unavailable):
        await read_request(spool, None, task_id)
    await erase(spool, None, task_id)
    assert len(list(folder.iterdir())) == 1
    await delete_loose(spool.db, stores)
    assert list(folder.iterdir()) == []
