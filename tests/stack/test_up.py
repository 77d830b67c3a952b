"""`llmspool up` as a user runs it."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import httpx
import psutil
import pytest

from cli.stack.ports import free_port
from cli.stack.roles import LLMSPOOL
from cli.stack.running import running_settings
from tests.openai_api.conftest import Sdk, content_of, line
from tests.stack.waiting import wait_until_gone


@pytest.fixture
def up(tmp_path, monkeypatch):
    """Starts `up` with no settings, from a folder that has an `app` package of its own."""
    for name in list(os.environ):
        if name.startswith(("LLMSPOOL_", "MODEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    with ExitStack() as on_exit:

        def start(port):
            process = subprocess.Popen(
                [*LLMSPOOL, "up", "--data-dir", "data", "--port", str(port)],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            on_exit.enter_context(process)
            on_exit.callback(process.kill)
            return process

        yield start


def read_line_with(text, process):
    seen = []
    for printed in process.stdout:
        if text in printed:
            return printed
        seen.append(printed)
    pytest.fail(f"`up` ended without printing {text!r}:\n{''.join(seen)}")


def refusal(process):
    output, _ = process.communicate()
    assert process.returncode == 1, output
    return output


def answer_to(curl_line):
    task = json.loads(subprocess.run(curl_line, shell=True, capture_output=True, check=True).stdout)
    assert task["status"] == "succeeded", task
    return task


def ask_through_the_openai_sdk(settings):
    headers = {"authorization": f"Bearer {settings['LLMSPOOL_API_KEY']}"}
    with httpx.Client(base_url=settings["LLMSPOOL_URL"], headers=headers) as api, Sdk(api) as sdk:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        asked = {"model": sdk.models.list().data[0].id, "messages": question, "temperature": 0, "max_tokens": 16}
        schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
        wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
        batch = sdk.start([line("plain", **asked), line("json", **asked | {"max_tokens": 40}, response_format=wanted)])
        chunks = sdk.chat.completions.create(**asked, stream=True)
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        output = sdk.lines(sdk.ended(batch).output_file_id)
        assert "Paris" in content_of(output["plain"])
        assert json.loads(content_of(output["json"]))["city"] in ("Paris", "Rome")


@pytest.mark.timeout(900)  # the first run on a machine downloads the programs and the model
def test_the_printed_curl_line_gets_a_real_answer_before_and_after_kill_9(up, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "mysql://127.0.0.1/another-program")
    port = free_port()
    first = up(port)
    curl_line = read_line_with("curl ", first)
    task = answer_to(curl_line)
    assert task["result"]["text"].strip()
    unsampled = answer_to(curl_line.replace('{"prompt"', '{"temperature": 0, "prompt"'))["result"]
    assert "Paris" in unsampled["text"]
    assert unsampled["finish_reason"] == "stop"
    ask_through_the_openai_sdk(running_settings())
    assert (tmp_path / "data" / ".env").stat().st_mode & 0o777 == 0o600
    assert "already running" in refusal(up(free_port()))

    parts = psutil.Process(first.pid).children(recursive=True)
    first.kill()
    wait_until_gone([psutil.Process(first.pid), *parts])
    assert running_settings() == {}

    second = up(port)
    assert read_line_with("curl ", second) == curl_line
    settings = running_settings()
    kept = httpx.get(
        f"{settings['LLMSPOOL_URL']}/tasks/{task['id']}",
        headers={"Authorization": f"Bearer {settings['LLMSPOOL_API_KEY']}"},
        trust_env=False,
    )
    assert kept.json()["result"] == task["result"]

    [relay] = [child for child in psutil.Process(second.pid).children() if "relay" in child.cmdline()]
    relay.kill()
    assert "relay.log" in read_line_with("starting it again", second)
    assert answer_to(curl_line.replace('{"prompt"', '{"max_tokens": 1, "prompt"'))["id"] != task["id"]

    parts = psutil.Process(second.pid).children(recursive=True)
    second.send_signal(signal.SIGINT)
    assert second.wait() == 0
    wait_until_gone(parts)


def test_a_taken_port_is_named(up):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"Port {port} is taken" in refusal(up(port))


def test_a_bad_setting_is_named(up, monkeypatch):
    monkeypatch.setenv("LLMSPOOL_API_KEY", "short")
    assert "LLMSPOOL_API_KEY" in refusal(up(free_port()))


def test_the_users_own_env_file_is_not_overwritten(up, tmp_path):
    own = tmp_path / "data" / ".env"
    own.parent.mkdir()
    own.write_text("MINE=1\n")
    assert "would overwrite" in refusal(up(free_port()))
    assert own.read_text() == "MINE=1\n"
