from tests.harness import eventually, task_body, unique


def test_lists_filter_and_page_newest_first(deploy):
    models = {"other": {"base_url": "http://127.0.0.1:1/v1", "name": "other-v2"}}
    api = deploy("api", models=models).api
    bodies = [task_body(external_id=f"e{n % 2}", model="other-v2" if n < 3 else None) for n in range(7)]
    ids = [task["id"] for task in api.submit_many(bodies)]
    late = api.submit()
    api.expect(200, "POST", f"/tasks/{ids[4]}/cancel")

    pages = [api.expect(200, "GET", "/tasks?limit=3")]
    while cursor := pages[-1]["next"]:
        pages.append(api.expect(200, "GET", "/tasks", params={"limit": 3, "cursor": cursor}))
    assert [len(page["data"]) for page in pages] == [3, 3, 2]
    assert [task["id"] for page in pages for task in page["data"]] == [late["id"], *ids[::-1]]
    assert api.ids(status="cancelled") == [ids[4]]
    assert api.ids(model="other") == ids[2::-1]
    assert api.ids(external_id="e0", status="queued") == [ids[6], ids[2], ids[0]]
    assert api.ids(created_after=late["created_at"]) == [late["id"]]
    assert api.ids(created_before=late["created_at"]) == ids[::-1]


def test_a_page_of_large_results_ends_early_and_goes_on(api):
    label = unique()
    tasks = api.submit_many([task_body({"size": 900_000}, external_id=label) for _ in range(22)])
    for task in tasks:
        api.wait(task)
    first = api.expect(200, "GET", "/tasks", params={"external_id": label})
    assert len(first["data"]) == 19
    assert len(api.ids(external_id=label, cursor=first["next"])) == 3


def test_a_task_cancelled_while_queued_is_never_called(deploy, scripted):
    spool = deploy("api", "relay")
    task = spool.api.submit(prompt=(prompt := unique()))
    for _ in range(2):
        assert spool.api.expect(200, "POST", f"/tasks/{task['id']}/cancel")["status"] == "cancelled"
    eventually(lambda: spool.lag(spool.jobs_topic) == 1)
    spool.start("worker")
    eventually(lambda: spool.lag(spool.jobs_topic) == 0)
    assert (scripted.calls(prompt), spool.api.attempts(task)) == ([], [])


def test_cancelling_aborts_a_running_call(api, scripted):
    task = api.submit({"gate": unique()}, prompt=(prompt := unique()))
    eventually(lambda: scripted.calls(prompt))
    assert (api.read(task)["status"], api.outcomes(task)) == ("running", ["running"])

    assert api.expect(200, "POST", f"/tasks/{task['id']}/cancel")["status"] == "cancelled"
    eventually(lambda: scripted.calls(prompt)[0].get("abandoned"))
    [attempt] = api.attempts(task)
    assert (attempt["outcome"], attempt["possibly_billed"]) == ("aborted", True)


def test_a_task_that_has_succeeded_cannot_be_cancelled(api):
    task = api.run()
    assert "succeeded" in api.expect(409, "POST", f"/tasks/{task['id']}/cancel")["detail"]
    assert api.read(task) == task
