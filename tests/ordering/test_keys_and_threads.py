import itertools
import json

from tests.harness import eventually, task_body, unique


def conversation(scripted, prompt):
    [call] = scripted.calls(prompt)
    return [(message["role"], message["content"]) for message in json.loads(call["body"])["messages"]]


def test_tasks_of_a_key_reach_the_model_one_at_a_time_in_order_and_other_keys_go_on(shared, api, scripted):
    label, gate = unique(), unique()
    scripts = [[{"gate": gate}], [{"status": 500}, {"delay": 0.05}], [{"status": 400}], [{}], [{}]]
    bodies = [task_body(*script, prompt=f"{label} {n}", ordering_key=label) for n, script in enumerate(scripts)]
    tasks = api.submit_many(bodies)
    assert [task["waiting"] and task["waiting"]["reason"] for task in tasks] == [None, *["ordering"] * 4]
    assert api.run(ordering_key=unique())["status"] == "succeeded"
    assert shared.new_tenant().run(ordering_key=label)["status"] == "succeeded"
    scripted.open_gate(gate)

    assert api.wait(tasks[-1])["ordering_key"] == label
    calls = scripted.calls(label)
    assert [json.loads(call["body"])["messages"][0]["content"][-1] for call in calls] == list("011234")
    assert all(earlier["answered_at"] <= later["at"] for earlier, later in itertools.pairwise(calls))
    assert api.ids(ordering_key=label) == [task["id"] for task in reversed(tasks)]


def test_the_next_task_starts_once_a_cancelled_call_has_been_hung_up(api, scripted):
    key = unique()
    stuck = api.submit({"gate": "never"}, prompt=key, ordering_key=key)
    following = api.submit(ordering_key=key)
    eventually(lambda: scripted.calls(key))
    api.expect(200, "POST", f"/tasks/{stuck['id']}/cancel")
    assert api.wait(following)["status"] == "succeeded"
    assert scripted.calls(key)[0]["abandoned"]


def test_a_thread_remembers_the_turns_that_succeeded_and_were_not_erased(shared, api, scripted):
    thread = unique()
    first, failed, erased, last = (unique() for _ in range(4))
    rules = [{"role": "system", "content": "Be brief."}]
    bodies = [
        task_body({"content": "One"}, prompt=None, messages=[*rules, {"role": "user", "content": first}]),
        task_body({"status": 400}, prompt=failed),
        task_body({"content": "Secret"}, prompt=erased),
    ]
    tasks = api.submit_many([body | {"thread_id": thread} for body in bodies])
    assert api.wait(tasks[-1])["thread_id"] == thread
    assert conversation(scripted, erased) == [("user", first), ("assistant", "One"), ("user", erased)]

    api.expect(204, "DELETE", f"/tasks/{tasks[-1]['id']}")
    api.run(prompt=None, messages=[*rules, {"role": "user", "content": last}], thread_id=thread)
    assert conversation(scripted, last) == [
        ("system", "Be brief."),
        ("user", first),
        ("assistant", "One"),
        ("user", last),
    ]

    shared.new_tenant().run(prompt=(foreign := unique()), thread_id=thread)
    assert conversation(scripted, foreign) == [("user", foreign)]
    assert api.expect(422, "POST", "/tasks", json=task_body(thread_id="a", ordering_key="a"))


def test_threads_that_run_side_by_side_each_remember_only_their_own_turns(api, scripted):
    threads = [unique() for _ in range(20)]
    tasks = api.submit_many([task_body(prompt=f"{each} {n}", thread_id=each) for n in range(3) for each in threads])
    for thread, task in zip(threads, tasks[-20:], strict=True):
        api.wait(task)
        asked = [content for role, content in conversation(scripted, f"{thread} 2") if role == "user"]
        assert asked == [f"{thread} {n}" for n in range(3)]


def test_a_threads_memory_is_bounded_and_counts_towards_limits(shared, api, scripted):
    many, long = unique(), unique()
    last_of_many = api.submit_many([task_body(prompt=f"{many} {n:02}", thread_id=many) for n in range(23)])[-1]
    prompts = [f"{long} {n} {'x' * 28_000}" for n in range(4)]  # 7,000 tokens each, against a bound of 16,000.
    last_of_long = api.submit_many([task_body(prompt=prompt, thread_id=long) for prompt in prompts])[-1]
    api.wait(last_of_many), api.wait(last_of_long)

    asked = [content for role, content in conversation(scripted, f"{many} 22") if role == "user"]
    assert asked == [f"{many} {n:02}" for n in range(2, 23)]
    assert [content for role, content in conversation(scripted, f"{long} 3") if role == "user"] == prompts[1:]
    [(estimate,)] = shared.sql("SELECT input_estimate FROM tasks WHERE id = %s", last_of_long["id"])
    assert 21_000 < estimate < 21_500
