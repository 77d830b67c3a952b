import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, task_body, unique


def test_a_task_goes_through_kafka_to_the_model_and_back(shared, api, scripted):
    prompt = unique()
    accepted = api.post("/tasks", json={"prompt": prompt, "metadata": {"b": 1, "a": [2]}, "external_id": "order-1"})
    assert accepted.status_code == 202
    assert accepted.json()["status"] == "queued"
    assert accepted.headers["location"] == f"/tasks/{accepted.json()['id']}"

    task = api.wait(accepted.json())
    [call] = scripted.calls(prompt)
    assert task["result"] == {
        "text": f"Answer {call['serial']} to {prompt}",
        "json": None,
        "finish_reason": "stop",
        "model": "scripted",
        "usage": {"input_tokens": 16, "output_tokens": 40},
        "cost": None,
    }
    assert (task["status"], task["model"], task["run"], task["attempts"]) == ("succeeded", "default", 1, 1)
    assert (list(task["metadata"].items()), task["external_id"]) == ([("b", 1), ("a", [2])], "order-1")
    assert accepted.json()["created_at"] == task["created_at"]

    [attempt] = api.attempts(task)
    [message] = [each for each in shared.messages(shared.jobs_topic) if each.key().decode() == task["id"]]
    assert attempt["message"] == {
        "topic": shared.jobs_topic,
        "partition": message.partition(),
        "offset": message.offset(),
    }
    assert prompt.encode() not in message.value()
    assert api.get(f"/tasks/{task['id']}/response").json()["id"] == "chatcmpl-scripted"
    assert api.get(f"/tasks/{task['id']}/request").json() == {"messages": [{"role": "user", "content": prompt}]}


def test_prefer_wait_gives_200_if_the_task_ends_in_time_and_202_if_not(api):
    done = api.post("/tasks", json=task_body(), headers={"prefer": "respond-async, wait=30"})
    assert (done.status_code, done.json()["status"]) == (200, "succeeded")
    assert done.headers["preference-applied"] == "wait=30"

    slow = api.post("/tasks", json=task_body({"gate": unique()}), headers={"prefer": "wait=1"})
    assert (slow.status_code, slow.json()["finished_at"]) == (202, None)
    api.expect(200, "POST", f"/tasks/{slow.json()['id']}/cancel")


def test_many_clients_wait_without_holding_connections(shared, api, scripted):
    gate = unique()
    tasks = api.submit_many([task_body({"gate": gate}) for _ in range(3 * shared.settings.database_connections)])
    with ThreadPoolExecutor(len(tasks)) as pool:
        waits = [pool.submit(api.wait, task) for task in tasks]
        assert api.run()["status"] == "succeeded"
        assert not any(wait.done() for wait in waits)
        scripted.open_gate(gate)
        assert {wait.result()["status"] for wait in waits} == {"succeeded"}


def test_bulk_answers_in_order(api):
    bodies = [task_body(external_id=str(number)) for number in range(1000)]
    tasks = api.submit_many(bodies)
    assert [task["external_id"] for task in tasks] == [body["external_id"] for body in bodies]
    for index in (0, 500, 999):
        assert api.wait(tasks[index])["result"]["text"].endswith(bodies[index]["prompt"])


def test_bulk_stores_all_or_none(api):
    label = unique()
    good = task_body(external_id=label)
    problem = api.expect(422, "POST", "/tasks/bulk", json={"tasks": [good, task_body(model="nope")]})
    assert problem["errors"][0]["field"] == "tasks.1.model"
    assert "tasks" in api.expect(422, "POST", "/tasks/bulk", json={"tasks": [good] * 1001})["detail"]
    assert api.ids(external_id=label) == []


def test_one_key_sent_50_times_at_once_to_two_apis_gives_one_task(deploy, scripted):
    spool = deploy("api", "api", "relay", "worker")
    body, urls = task_body(), [role.url for role in spool.running("api")]

    def send(number):
        return spool.api.expect(202, "POST", f"{urls[number % 2]}/tasks", json=body, headers={"idempotency-key": "k"})

    with ThreadPoolExecutor(50) as pool:
        tasks = list(pool.map(send, range(50)))
    assert len({task["id"] for task in tasks}) == spool.count("tasks") == 1
    spool.api.wait(tasks[0])
    assert len(scripted.calls(body["prompt"])) == 1
    assert send(0)["status"] == "succeeded"


@pytest.mark.parametrize("header", ["{}", '"{}"'])
def test_a_key_is_the_same_in_a_header_and_in_the_body_however_the_json_is_spelt(api, header):
    key = unique("订单")
    first = api.submit(prompt="Hi", metadata={"a": 1, "b": 2}, idempotency_key=key)
    respelt = '{ "metadata": {"b": 2, "a": 1}, "model": null, "prompt": "\\u0048i" }'
    again = api.expect(202, "POST", "/tasks", content=respelt, headers={"idempotency-key": header.format(key).encode()})
    assert again["id"] == first["id"]


def test_a_key_with_a_different_request_is_refused(api):
    key = unique()
    api.submit(idempotency_key=key)
    problem = api.expect(422, "POST", "/tasks", json=task_body(idempotency_key=key))
    assert problem["errors"] == [{"field": "idempotency_key", "message": "was already used with a different request"}]


def test_a_refused_bulk_keeps_none_of_its_keys(api):
    used, fresh = unique(), unique()
    api.submit(idempotency_key=used)
    bulk = {"tasks": [task_body(idempotency_key=fresh), task_body(idempotency_key=used)]}
    assert api.expect(422, "POST", "/tasks/bulk", json=bulk)["errors"][0]["field"] == "tasks.1.idempotency_key"
    assert api.run(idempotency_key=fresh)["status"] == "succeeded"


def test_a_bulk_can_be_resent_under_one_key(api):
    request = {"json": {"tasks": [task_body(), task_body()]}, "headers": {"idempotency-key": unique()}}
    first, second = ([task["id"] for task in api.expect(202, "POST", "/tasks/bulk", **request)["tasks"]] for _ in "12")
    assert first == second
    assert len(set(first)) == 2
    for other in (request["json"]["tasks"][:1], [*request["json"]["tasks"], task_body()]):
        api.expect(422, "POST", "/tasks/bulk", json={"tasks": other}, headers=request["headers"])


@pytest.mark.parametrize(
    ("sent", "received"),
    [("a\0b", "a\0b"), ("half \ud83d", "half \ufffd"), ("\\ud83d", "\\ud83d"), ("😀 你好，世界", "😀 你好，世界")],
)
def test_any_text_reaches_the_model(api, scripted, sent, received):
    key = unique()
    body = json.dumps({"prompt": f"{key} {sent}", "metadata": {"text": sent}})
    task = api.wait(api.expect(202, "POST", "/tasks", content=body))
    assert task["result"]["text"].endswith(f"{key} {received}")
    assert task["metadata"] == {"text": received}
    assert eventually(lambda: scripted.calls(key))
