"""`llmspool run` against the real API, with the model's calls counted."""

import csv
import json
import os
import signal
import subprocess

import openpyxl
import pytest
from typer.testing import CliRunner

from cli.client import Client, ClientError, Refused, Unavailable
from cli.main import app
from cli.run import batches
from cli.run.order import Order
from cli.scripted.server import completion
from cli.stack.roles import LLMSPOOL
from tests.harness import eventually, unique


class Killed(BaseException):
    pass


class Desk:
    """A folder with a table whose prompts no other test makes."""

    def __init__(self, folder, scripted, monkeypatch):
        self.folder, self.scripted, self.monkeypatch, self.tag = folder, scripted, monkeypatch, unique()

    def table(self, *texts):
        (self.folder / "in.csv").write_text("id,Text\n" + "".join(f"00{n},{t}\n" for n, t in enumerate(texts)))

    def batch_file(self, **bodies):
        lines = [
            {"custom_id": name, "method": "POST", "url": "/v1/chat/completions"}
            | {"body": {"model": "default", "messages": [{"role": "user", "content": f"{self.tag} {name}"}]} | body}
            for name, body in bodies.items()
        ]
        (self.folder / "in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def command(self, *arguments, exit_code=0):
        done = CliRunner().invoke(app, ["run", *arguments, "--json"], catch_exceptions=False)
        assert done.exit_code == exit_code, done.output
        self.said = done.stderr
        return done.stdout and json.loads(done.stdout)

    def run(self, *arguments, exit_code=0):
        return self.command("in.csv", "--prompt", self.tag + " {{ text }}", *arguments, exit_code=exit_code)

    def rows(self, name="in-answers.csv"):
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file)) if name.endswith("csv") else list(map(json.loads, file))

    def answered(self, name="in-answers.csv"):
        """What each row's answer is an answer to."""
        return [row["answer"].partition(f"{self.tag} ")[2] for row in self.rows(name)]

    def calls(self):
        return {key.partition(" ")[2]: len(calls) for key, calls in self.scripted.calls_by_key(self.tag).items()}

    def script(self, *steps):
        """How the model takes every row."""
        options = Order.options.fget
        self.monkeypatch.setattr(Order, "options", property(lambda order: options(order) | {"script": steps}))

    def intercept(self, handle):
        """`handle` gets each request's method and path, and a function that sends it."""

        def send(client, method, path, **request):
            return handle(method, path, lambda: SEND(client, method, path, **request))

        self.monkeypatch.setattr(Client, "send", send if handle else SEND)

    def stop_once(self, when, error=Killed, sent=True):
        def handle(method, path, send):
            if not when(method, path):
                return send()
            if sent:
                send()
            self.intercept(None)
            raise error

        self.intercept(handle)


SEND = Client.send


@pytest.fixture
def desk(shared, scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("LLMSPOOL_URL", shared.running("api")[0].url)
    monkeypatch.setenv("LLMSPOOL_API_KEY", shared.api_key)
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path, scripted, monkeypatch)


def test_an_estimate_a_trial_the_full_run_and_edits_pay_for_each_prompt_once(desk):
    desk.table("a", "b", "c", "a")
    guessed = desk.run("--dry-run")["estimate"]
    assert (guessed["requests"], guessed["output_tokens"], guessed["measured"]) == (3, 600, False)
    assert "4 to send in 3 calls" in desk.said
    assert not (desk.folder / "in-answers.csv").exists()

    assert desk.run("--limit", "1", "-o", "trial.jsonl")["rows"] == 1
    assert (desk.answered("trial.jsonl"), desk.calls()) == (["a"], {"a": 1})

    summary = desk.run()
    assert (summary["succeeded"], summary["failed"]) == (4, 0)
    assert summary["estimate"] == {
        "requests": 2, "input_tokens": 32, "output_tokens": 80, "cost": None, "measured": True
    }  # fmt: skip
    assert [(row["id"], row["Text"], row["error"]) for row in desk.rows()] == [
        ("000", "a", ""), ("001", "b", ""), ("002", "c", ""), ("003", "a", "")
    ]  # fmt: skip
    assert desk.answered() == ["a", "b", "c", "a"]

    desk.table("new", "c", "B", "a")
    desk.run()
    assert desk.answered() == ["new", "c", "B", "a"]
    assert desk.calls() == dict.fromkeys(["a", "b", "c", "new", "B"], 1)


def test_another_question_finds_no_old_answers(desk):
    desk.table("a")
    desk.run()
    assert desk.run("--dry-run", "--model", "default")["estimate"]["requests"] == 0
    for change in ["--prompt={{text}}?", "--system=Hi", "--schema={}", "--max-tokens=9", "--temperature=0"]:
        assert desk.run("--dry-run", change)["estimate"]["requests"] == 1, change

    def another_model_behind_the_name(_method, _path, send):
        answer = send()
        for model in answer.get("data", []):
            model |= {"name": "newer", "input_price": 1000, "output_price": 2000, "max_tokens": 50}
        return answer

    desk.intercept(lambda m, path, send: another_model_behind_the_name(m, path, send) if "models" in path else send())
    expected = desk.run("--dry-run")["estimate"]
    assert (expected["requests"], expected["output_tokens"]) == (1, 50)
    assert expected["cost"] == pytest.approx(expected["input_tokens"] / 1000 + 0.1)


@pytest.mark.parametrize(
    ("step", "sent", "edited"),
    [
        ("POST /v1/files", True, False),
        ("POST /v1/batches", False, False),
        ("POST /v1/batches", False, True),
        ("POST /v1/batches", True, False),
        ("POST /v1/batches", True, True),
        ("/results", True, False),
    ],
)
def test_it_resumes_from_any_step(desk, step, sent, edited):
    desk.table("a", "b")
    desk.stop_once(lambda method, path: f"{method} {path}".endswith(step), sent=sent)
    with pytest.raises(Killed):
        desk.run()
    desk.table(*(texts := ["a", "c" if edited else "b"]))
    desk.run()
    assert desk.answered() == texts
    assert set(desk.calls().values()) == {1}
    assert sent or sorted(desk.calls()) == texts


def test_it_resumes_after_kill_9_and_only_one_runs_at_a_time(desk):
    desk.batch_file(quick={}, slow={"script": [{"gate": desk.tag}]})
    with subprocess.Popen([*LLMSPOOL, "run", "in.jsonl"], env=os.environ, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: len(desk.calls()) == 2)
            with pytest.raises(ClientError, match="Another `llmspool run` is using"):
                desk.command("in.jsonl")
        finally:
            process.send_signal(signal.SIGKILL)
    desk.scripted.open_gate(desk.tag)
    assert desk.command("in.jsonl")["succeeded"] == 2
    assert desk.calls() == {"quick": 1, "slow": 1}


def test_ctrl_c_leaves_the_work_running_and_cancel_stops_it(desk):
    desk.batch_file(quick={}, slow={"script": [{"gate": unique()}, {}]})

    def interrupt_at_the_first_result(_method, path, send):
        answer = send()
        if path.endswith("/results") and answer["data"] and "slow" in desk.calls():
            raise KeyboardInterrupt
        return answer | {"data": []} if path.endswith("/results") else answer

    desk.intercept(interrupt_at_the_first_result)
    desk.command("in.jsonl", exit_code=130)
    assert "The server goes on" in desk.said
    desk.intercept(None)

    summary = desk.command("in.jsonl", "--cancel")
    assert (summary["cancelled_batches"], summary["succeeded"], summary["failed"]) == (1, 1, 1)
    assert desk.command("in.jsonl")["succeeded"] == 2
    assert desk.calls() == {"quick": 1, "slow": 2}


def test_a_large_table_goes_in_parts_through_outages_and_size_limits(desk, monkeypatch):
    monkeypatch.setattr(batches, "PART_LINES", 4)
    desk.table(*"abcdef")
    troubles = {"/v1/files": [Refused("Too large.", 413), Unavailable("Gone.")], "/v1/batches": [Unavailable("Gone.")]}
    made = set()

    def lose_answers(_method, path, send):
        answer = send()
        if path == "/v1/batches":
            assert answer["expires_at"] is None
            made.add(answer["id"])
        if troubles.get(path):
            raise troubles[path].pop()
        return answer

    desk.intercept(lose_answers)
    desk.run()
    assert "Waiting for the server. Gone." in desk.said
    assert (desk.answered(), desk.calls(), len(made)) == (list("abcdef"), dict.fromkeys("abcdef", 1), 3)


def test_a_batch_file_with_bad_lines_and_a_retry_of_the_failed(desk):
    desk.batch_file(
        good={},
        mendable={"script": [{"status": 400}, {}]},
        refused={"stream": True},
        elsewhere={"model": "nope"},
        cut={"script": [{"json": completion("Half", "length")}]},
    )
    with (desk.folder / "in.jsonl").open("a") as file:
        file.write('{"custom_id": "broken\n')
    summary = desk.command("in.jsonl", exit_code=3)
    assert (summary["succeeded"], summary["failed"], summary["cut_short"]) == (2, 4, 1)
    lines = desk.rows("in-answers.jsonl")
    assert [line["custom_id"] for line in lines] == ["good", "mendable", "refused", "elsewhere", "cut", None]
    assert lines[0]["response"]["body"]["choices"][0]["message"]["content"].endswith(" good")

    desk.command("in.jsonl", "-o", "out.csv", exit_code=3)
    errors = [row["error"] for row in desk.rows("out.csv")]
    for error, words in zip(errors, ["", "Scripted 400", "stream", "no model nope", "", "Line 6"], strict=True):
        assert words in error and bool(error) == bool(words)
    assert (desk.rows("out.csv")[4]["answer"], desk.rows("out.csv")[4]["note"][:24]) == (
        "Half",
        "The answer was cut short",
    )
    assert desk.calls() == {"good": 1, "mendable": 1, "cut": 1}

    assert desk.command("in.jsonl", "--retry-failed", exit_code=3)["succeeded"] == 3
    assert desk.calls() == {"good": 1, "mendable": 2, "cut": 1}


def test_a_schemas_fields_become_columns(desk):
    desk.table("a", "", "split,here")
    answer = {"text": "=1+1", "score": -2, "tags": ["é"], "extra": 1}
    desk.script({"content": f"```json\n{json.dumps(answer)}\n```"})
    schema = {"type": "object", "properties": {"text": {"type": "string"}, "score": {}, "tags": {}, "absent": {}}}
    (desk.folder / "schema.json").write_text("\ufeff" + json.dumps(schema))
    desk.run("--schema", "schema.json", "-o", "out.xlsx", exit_code=3)
    header, good, empty, split = openpyxl.load_workbook(desk.folder / "out.xlsx").active.values
    assert header == ("id", "Text", None, "text_2", "score", "tags", "absent", "other_fields", "error")
    assert good == ("000", "a", None, "=1+1", -2, '["é"]', None, '{"extra": 1}', None)
    assert ("are empty" in empty[-1], split[:3], "has 3 cells" in split[-1]) == (True, ("002", "split", "here"), True)
    assert desk.calls() == {"a": 1}


def test_an_answer_too_long_for_a_cell_is_reported_and_kept(desk):
    desk.table("a")
    desk.script({"content": "😀" * 20_000})
    desk.run("-o", "out.xlsx", exit_code=3)
    *_, answer, error = list(openpyxl.load_workbook(desk.folder / "out.xlsx").active.values)[1]
    assert (answer, "32,767 characters" in error) == ("😀" * 16_383, True)
    desk.run("-o", "out.jsonl")
    assert (desk.rows("out.jsonl")[0]["answer"], desk.calls()) == ("😀" * 20_000, {"a": 1})


def test_answers_outlive_their_batch_on_the_server(desk):
    desk.table("a")
    old = set()

    def never_ending(_method, _path, send):
        answer = send()
        if answer.get("object") == "batch":
            old.add(answer["id"])
        return answer | {"status": "in_progress"}

    def forgetful(_method, path, send):
        if old & set(path.split("/")):
            raise Refused("No such batch.", 404)
        return send()

    desk.intercept(never_ending)
    desk.run()
    desk.intercept(forgetful)
    desk.table("a", "b")
    desk.run()
    assert (desk.answered(), desk.calls()) == (["a", "b"], {"a": 1, "b": 1})


def test_rows_sent_with_another_tenants_key_are_not_sent_again_unasked(desk, shared, monkeypatch):
    desk.table("a")
    desk.stop_once(lambda _, path: path.endswith("/results"))
    with pytest.raises(Killed):
        desk.run()
    eventually(desk.calls)
    monkeypatch.setenv("LLMSPOOL_API_KEY", shared.new_tenant().headers["authorization"].split()[1])
    with pytest.raises(ClientError, match="Use the same server and key"):
        desk.run()
    desk.run("--retry-failed")
    assert (desk.answered(), desk.calls()) == (["a"], {"a": 2})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--prompt", "{{ txt }}"], "There is no column txt. The columns are: id, Text."),
        (["-o", "link.csv"], "must be another file than the input"),
        (["-o", "nowhere/out.csv"], "Cannot write"),
        (["-o", "out.pdf"], "must end in one of"),
        (["--model", "nope"], "There is no model nope. Choose one with --model: default."),
        (["--schema", '{"type": 5}'], "--schema is not a valid JSON Schema"),
        (["--schema", "missing.json"], "cannot read missing.json"),
        (["--encoding", "klingon"], "klingon is not known"),
        (["--journal", "in.csv"], "Cannot use the journal"),
        ([], "line 3: a cell starts with a quote"),
    ],
)
def test_a_mistake_stops_it_before_anything_is_sent(desk, arguments, message):
    desk.table("a", "b" if arguments else '"open')
    before = (desk.folder / "in.csv").read_bytes()
    (desk.folder / "link.csv").symlink_to("in.csv")
    desk.intercept(lambda method, _, send: send() if method == "GET" else pytest.fail("Something was sent."))
    with pytest.raises(ClientError) as raised:
        desk.run(*arguments)
    assert message in str(raised.value)
    assert (desk.folder / "in.csv").read_bytes() == before
