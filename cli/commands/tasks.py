"""`llmspool submit`, `get` and `cancel`"""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.commands.dlq import Moment
from cli.output import AsJson, harmless, print_json, print_text

if TYPE_CHECKING:
    from cli.client import Client

TaskId = Annotated[str, typer.Argument(metavar="ID")]
Wait = Annotated[bool, typer.Option("--wait", "-w", help="Wait for the end. Exits with 1 unless it succeeds.")]


def submit(
    prompt: Annotated[str, typer.Argument(help="The prompt, or - to read it from standard input.")],
    wait: Wait = False,
    model: str | None = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    lane: str | None = None,
    schema: Annotated[
        typer.FileBinaryRead | None, typer.Option(help="A JSON Schema file that the answer must fit.")
    ] = None,
    not_before: Moment = None,
    deadline: Moment = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    webhook_url: str | None = None,
    external_id: str | None = None,
    idempotency_key: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Submit a task, and print its id; with --wait, its answer."""
    from cli.client import Client, ClientError

    if prompt == "-":
        try:
            prompt = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ClientError(f"Standard input is not UTF-8 text (at byte {error.start}).") from None
    try:
        response_schema = json.load(schema) if schema else None
    except ValueError as error:
        raise ClientError(f"--schema: the file is not JSON: {error}") from None
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    client = Client()
    task = client.post(
        "/tasks",
        prompt=None if system else prompt,
        messages=messages if system else None,
        model=model,
        lane=lane,
        response_schema=response_schema,
        not_before=not_before,
        deadline=deadline,
        max_tokens=max_tokens,
        temperature=temperature,
        webhook_url=webhook_url,
        external_id=external_id,
        idempotency_key=idempotency_key,
    )
    if wait:
        _follow(client, task, as_json)
    elif as_json:
        print_json(task)
    else:
        print(task["id"])


def get(task_id: TaskId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Print a task's answer, and on standard error its state."""
    from cli.client import Client, path_of

    client = Client()
    task = client.get(path_of("tasks", task_id))
    if wait:
        _follow(client, task, as_json)
    else:
        _show(task, as_json)


def cancel(task_id: TaskId, as_json: AsJson = False) -> None:
    """Cancel a task, aborting its call if one is running."""
    from cli.client import Client, path_of

    _show(Client().post(path_of("tasks", task_id, "cancel")), as_json)


def _follow(client: "Client", task: dict[str, Any], as_json: bool) -> None:
    while task["finished_at"] is None:
        if not as_json:
            _print_state(task)  # Also leaves the id behind for someone who stops waiting.
        task = client.get(f"/tasks/{task['id']}", wait=30)
    _show(task, as_json)
    if task["status"] != "succeeded":
        raise typer.Exit(1)


def _show(task: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(task)
        return
    _print_state(task)
    if (result := task["result"]) and result["json"] is not None:
        print_text(json.dumps(result["json"], ensure_ascii=False))
    elif result:
        print_text(result["text"] or result.get("refusal") or json.dumps(result.get("tool_calls")))


def _print_state(task: dict[str, Any]) -> None:
    state = f"{task['id']} {task['status']}"
    if error := task["error"]:
        state += f": {error['type']}: {error['message']}"
    elif waiting := task["waiting"]:
        state += f": waiting for {waiting['reason']}" + (f" until {waiting['until']}" if waiting["until"] else "")
    elif task["result"] and task["result"]["finish_reason"] == "length":
        state += ", cut short by the token cap"
    typer.echo(harmless(state), err=True)
