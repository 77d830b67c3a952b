import json

from cli.stack.ports import free_port
from cli.stack.throwaway import KINDS
from tests.harness import unique


def test_submit_prints_an_id_that_get_follows(shared):
    task_id = shared.command("submit", prompt := unique()).stdout.strip()
    assert shared.command("get", task_id, "--wait").stdout.endswith(f"to {prompt}\n")
    assert json.loads(shared.command("get", task_id, "--json").stdout)["status"] == "succeeded"


def test_submit_reads_standard_input_and_waits(shared, scripted):
    prompt = f"{unique()} [bold]你好"
    done = shared.command(
        "submit", "-", "--wait", "--system", "Be brief.", "--max-tokens", "5", stdin=f"\ufeff{prompt}"
    )
    assert (done.returncode, done.stdout.partition(" to ")[2]) == (0, f"{prompt}\n")
    sent = json.loads(scripted.calls(prompt)[0]["body"])
    assert (sent["messages"][0], sent["max_tokens"]) == ({"role": "system", "content": "Be brief."}, 5)


def test_cancel(shared, api):
    task = api.submit({"gate": unique()})
    assert shared.command("cancel", task["id"]).stderr == f"{task['id']} cancelled\n"
    assert shared.command("get", task["id"], "--wait").returncode == 1


def test_errors_are_one_line(shared):
    nowhere = f"http://127.0.0.1:{free_port()}"
    for done, message in [
        (shared.command("get", "../admin/dead-letters"), "Not Found"),
        (shared.command("submit", "Hi", "--model", "nope"), "model: is not configured; choose one of: default"),
        (shared.command("get", "x", url=nowhere), f"Cannot reach {nowhere}"),
        (shared.command("dlq", "list", admin_key=None, api_key=None), "LLMSPOOL_ADMIN_KEY is not set."),
        (shared.command("get", "", model_base_url=None), "An id or name must not be empty."),
        (shared.command("dlq", "requeue"), "Say what to requeue"),
    ]:
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert done.stderr.startswith(f"Error: {message}")


def test_dlq_lists_requeues_and_dismisses(deploy):
    spool = deploy(*KINDS)
    mendable = spool.api.run({"status": 500}, {}, max_attempts=1)
    hopeless = spool.api.run({"status": 400, "json": {"error": {"message": "\x1b[2J\nBad"}}})
    _, newest, oldest = spool.command("dlq").stdout.splitlines()
    assert newest.startswith(hopeless["id"]) and newest.endswith("HTTP 400: \\x1b[2J Bad")
    assert oldest.startswith(mendable["id"])

    assert spool.command("dlq", "requeue", "--all", "--dry-run").stdout == "Would requeue 2 dead letters.\n"
    assert spool.command("dlq", "requeue", "--error-type", "provider_error").stdout == "Requeued 1 dead letter.\n"
    assert spool.api.wait(mendable)["status"] == "succeeded"
    assert spool.command("dlq", "dismiss", hopeless["id"]).stdout == "Dismissed 1 dead letter.\n"
    assert spool.command("dlq", "dismiss", hopeless["id"]).returncode == 1
    assert json.loads(spool.command("dlq", "list", "--json").stdout) == {"data": [], "next": None}
