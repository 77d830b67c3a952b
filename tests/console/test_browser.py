"""The console in Chromium. One module, since Playwright holds the thread's event loop for as long as it runs."""

import base64
import contextlib
import json
import re
import zlib

import pytest
from playwright.sync_api import expect, sync_playwright

from cli.stack.throwaway import KINDS
from tests.conftest import QUICK
from tests.console.chromium import launch_options
from tests.harness import Deployment, eventually, task_body, unique

CHAT = "/v1/chat/completions"
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def spool(data_dir, postgres, kafka, scripted):
    model = {"base_url": scripted.base_url, "max_tokens": 1000, "input_price": 0}
    models = {
        "cheap": model | {"name": "small", "output_price": 100},
        "dear": model | {"name": "big", "output_price": 500},
    }
    settings = QUICK | {"model_base_url": None, "model_name": None, "models": models, "default_model": "cheap"}
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as deployment:
        deployment.migrate()
        deployment.start(*KINDS)
        yield deployment


@pytest.fixture(scope="module")
def tab():
    options = launch_options()
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        tab = browser.new_page(viewport={"width": 1280, "height": 900})
        tab.set_default_timeout(60_000)
        tab.faults, tab.addresses = [], []
        tab.on("pageerror", lambda error: tab.faults.append(error.message))
        tab.on("console", lambda line: "Content Security Policy" in line.text and tab.faults.append(line.text))
        tab.on("response", lambda response: response.status >= 500 and tab.faults.append(response.url))
        tab.on("request", lambda request: tab.addresses.append(request.url))
        yield tab


@pytest.fixture
def page(tab, spool):
    """Signed in as the admin. It may neither throw, nor break its policy, nor reach out, nor put a key in a URL."""
    tab.home = f"{spool.running('api')[0].url}/console/"
    if not tab.get_by_text("Signed in as").count():
        tab.goto(tab.home)
        sign_in(tab, spool.admin_key)
        expect(tab.get_by_text("Signed in as")).to_be_visible()
    yield tab
    faults, tab.faults[:] = list(tab.faults), []
    assert faults == []
    assert all(each.startswith((tab.home, "data:", "blob:")) and spool.admin_key not in each for each in tab.addresses)


def sign_in(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def visit(page, path):
    page.goto(f"{page.home}#/{path}")


def press(scope, name):
    scope.get_by_role("button", name=name).click()


def png_of(megabytes):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height = megabytes * 1000
    header = (999).to_bytes(4) + height.to_bytes(4) + bytes([8, 0, 0, 0, 0])
    pixels = zlib.compress(bytes(1000 * height), 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def test_the_overview_follows_the_work_and_pauses_a_model(page, spool):
    visit(page, "overview")
    press(page, "Pause dear")
    expect(page.get_by_role("row", name="dear")).to_contain_text("Paused")
    expect(page.get_by_role("button", name="Resume dear")).to_be_focused()
    task = spool.api.submit(model="dear")
    spool.api.until_waiting(task, "paused")
    expect(page.get_by_role("link", name=re.compile("^Queued")).locator("strong")).to_have_text("1")
    page.get_by_role("group", name="Backlog").press("End")
    expect(page.get_by_role("group", name="Backlog").get_by_role("status")).to_contain_text("1 unfinished")

    eventually(lambda: "paused" in [each["cause"] for each in spool.admin.get("/admin/diagnosis").json()["findings"]])
    page.get_by_role("link", name="Diagnosis").click()
    expect(page.locator(".finding code", has_text="llmspool models resume dear")).to_be_visible()
    press(page, "Ask the model")
    expect(page.locator("pre.prose")).to_contain_text("Answer")
    page.go_back()
    expect(page.get_by_role("link", name=re.compile("^See "))).to_have_attribute("href", "#/diagnosis")
    press(page, "Resume dear")
    assert spool.api.wait(task)["status"] == "succeeded"
    page.get_by_role("link", name="1 h", exact=True).click()
    expect(page.get_by_role("img", name=re.compile("^Throughput: at most"))).to_be_visible()


def test_a_task_is_found_and_all_that_it_holds_is_text(page, spool, scripted):
    refused = {"status": 500, "json": {"error": {"message": MARKUP}}}
    hook = scripted.webhook_url(unique(), {"status": 410}, {})
    fields = {"prompt": MARKUP, "external_id": MARKUP, "metadata": {MARKUP: 2**63 - 1}, "webhook_url": hook}
    task = spool.api.run(refused, {"content": MARKUP}, **fields)
    eventually(lambda: spool.api.webhooks(task)[0]["finished_at"])
    visit(page, "tasks")
    page.get_by_label("Value").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=MARKUP).click()
    steps = ["Accepted", "Call 1 failed", "Call 2 succeeded", "Task succeeded"]
    expect(page.locator(".timeline strong")).to_have_text([*steps, "Webhook failed"])
    expect(page.get_by_text(MARKUP)).to_have_count(4)  # Answer, prompt, error and external id.
    expect(page.get_by_text(str(2**63 - 1))).to_be_visible()
    assert page.locator("main img, main b").count() == 0
    press(page, "Send again")
    expect(page.locator(".timeline strong")).to_have_text([*steps, "Webhook delivered"])

    visit(page, f"tasks?find={task['id']}")
    expect(page).to_have_url(f"{page.home}#/tasks/{task['id']}")
    visit(page, "tasks/nonsense")
    expect(page.get_by_role("alert")).to_have_text("There is no such task.")


def test_large_content_is_shown_a_part_at_a_time(page, spool):
    image = {"url": f"data:image/png;base64,{base64.b64encode(png_of(3)).decode()}"}
    content = [
        {"type": "text", "text": "word " * 1_000_000},
        {"type": "image_url", "image_url": image},
        {"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/never-fetched.png"}},
    ]
    body = {"messages": [{"role": "user", "content": content}], "not_before": "2100-01-01T00:00:00Z"}
    task = spool.api.expect(202, "POST", "/tasks", json=body)
    visit(page, f"tasks/{task['id']}")
    expect(page.get_by_text("4,997,000 more characters")).to_be_visible()
    assert len(page.content()) < 50_000
    press(page, "Show more")
    press(page, "Show image")
    expect(page.get_by_role("img", name="The image in the request")).to_have_js_property("naturalHeight", 3000)
    with page.expect_download() as download:
        press(page, "Download request")
    assert download.value.path().read_bytes() == spool.api.get(f"/tasks/{task['id']}/request").content
    press(page, "Cancel")
    press(page.get_by_role("dialog"), "Cancel the task")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")


def test_dead_letters_are_priced_first_and_only_those_seen_are_requeued(page, spool):
    too_long = {"status": 400, "json": {"error": {"code": "context_length_exceeded", "message": MARKUP}}}
    letters = [spool.api.wait(each) for each in spool.api.submit_many([task_body(too_long, {}) for _ in range(4)])]
    other = spool.api.run({"status": 400})
    visit(page, "dead-letters")
    expect(page.locator("tbody tr")).to_contain_text(
        [f"Context lengthcheap · defaultHTTP 400: {MARKUP}4", "Invalid request"]
    )
    press(page.get_by_role("row", name="Invalid request"), "Dismiss all")
    press(page.get_by_role("dialog"), "Dismiss 1 task")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert spool.api.read(other)["dismissed_at"]

    page.get_by_role("link", name="Context length").click()
    press(page, f"Dismiss task {letters.pop()['id']}")
    expect(page.locator("tbody tr")).to_have_count(3)
    unseen = spool.api.run(too_long)
    press(page, "Requeue all")
    expect(page.get_by_role("dialog")).to_contain_text("Tasks3Estimated cost$0.30")
    page.get_by_label("Run them on").select_option("dear")
    expect(page.get_by_role("dialog")).to_contain_text("Tasks3Estimated cost$1.50")
    assert len(spool.api.ids("/dead-letters")) == 4
    press(page.get_by_role("dialog"), "Requeue 3 tasks")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert {(task["status"], task["model"]) for task in map(spool.api.wait, letters)} == {("succeeded", "dear")}
    assert spool.api.ids("/dead-letters") == [unseen["id"]]


def test_an_unreadable_message_can_be_read_and_only_dismissed(page, spool):
    spool.produce(spool.jobs_topic, b"\xff" + MARKUP.encode())
    eventually(lambda: spool.admin.ids("/admin/dead-letters", error_type="unreadable_message"))
    visit(page, "dead-letters")
    expect(page.get_by_role("row", name="Unreadable message").get_by_role("button")).to_have_text(["Dismiss all"])
    page.get_by_role("link", name="Unreadable message").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("pre", has_text=f"\ufffd{MARKUP}")).to_be_visible()


def test_trying_a_prompt(page, scripted):
    visit(page, "try")
    page.get_by_role("textbox", name="Prompt").fill(prompt := unique())
    page.get_by_role("combobox", name="Model").select_option("dear")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text(re.compile(rf"^Answer \d+ to {prompt}"))).to_be_visible()
    assert [call["model"] for call in scripted.calls(prompt)] == ["big"]


def test_a_batch_shows_its_progress_and_is_cancelled_and_retried(page, spool, scripted):
    gate = unique("gate")
    bodies = [{"messages": [{"role": "user", "content": unique()}], "script": [step]} for step in ({}, {"gate": gate})]
    lines = [
        {"custom_id": str(number), "method": "POST", "url": CHAT, "body": body | {"model": "cheap"}}
        for number, body in enumerate(bodies)
    ]
    upload = {"data": {"purpose": "batch"}, "files": {"file": ("in.jsonl", "\n".join(map(json.dumps, lines)))}}
    file = spool.api.expect(200, "POST", "/v1/files", **upload)
    wanted = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
    batch = spool.api.expect(200, "POST", "/v1/batches", json=wanted)
    eventually(lambda: spool.api.get(f"/v1/batches/{batch['id']}").json()["request_counts"]["completed"])
    visit(page, "batches")
    expect(page.get_by_role("img", name="1 of 2 done")).to_be_visible()
    press(page, f"Cancel {batch['id']}")
    press(page.get_by_role("dialog"), "Cancel the batch")
    eventually(lambda: spool.api.get(f"/v1/batches/{batch['id']}").json()["status"] == "cancelled")
    page.reload()
    press(page, f"Retry {batch['id']}")
    scripted.open_gate(gate)
    press(page.get_by_role("dialog"), "Retry 1 line")
    eventually(lambda: spool.api.get("/v1/batches").json()["data"][0]["status"] == "completed")
    page.reload()
    expect(page.locator("tbody tr")).to_contain_text(["Completed1 of 1 done", "retried as"])


def test_a_pipeline_is_paused_and_resumed(page, spool):
    def paused():
        return spool.admin.expect(200, "GET", "/admin/pipelines/submit")["state"] == "paused"

    visit(page, "pipelines")
    press(page, "Pause submit")
    expect(page.get_by_role("row", name="submit")).to_contain_text("Paused")
    assert paused()
    press(page, "Resume submit")
    expect(page.get_by_role("button", name="Pause submit")).to_be_visible()
    assert not paused()


def test_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("overview", "tasks", "dead-letters", "batches", "pipelines", "diagnosis", "try"):
        visit(page, path)
        expect(page.locator(f"nav [aria-current=page][href='#/{path}']")).to_have_count(1)
        expect(page.locator("main :is(table, .empty, .finding)").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.set_viewport_size({"width": 1280, "height": 900})


def test_a_tenant_signs_in_until_its_key_is_revoked(page, spool):
    client = spool.new_tenant()
    press(page, "Sign out")
    sign_in(page, "not-a-key")
    expect(page.get_by_role("alert")).to_have_text("The key is unknown or revoked.")
    sign_in(page, f" {client.headers['authorization'].split()[1]} ")
    links = page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(links).to_have_text(["Overview", "Tasks", "Dead letters", "Batches", "Try a prompt"])
    visit(page, "overview")
    page.reload()
    expect(page.get_by_role("table", name="Models").get_by_role("columnheader")).to_have_text(["Model", "State"])
    visit(page, "tasks")
    expect(page.get_by_text("No tasks yet")).to_be_visible()

    [key] = spool.admin.expect(200, "GET", "/admin/keys", params={"tenant": client.tenant})["data"]
    spool.admin.expect(200, "DELETE", f"/admin/keys/{key['id']}")
    eventually(lambda: client.get("/tenant").status_code == 401)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("its key was revoked")
