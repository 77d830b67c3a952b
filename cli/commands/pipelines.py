"""`llmspool pipeline`"""

from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json, print_table, print_text

app = typer.Typer(help="Try, see, pause and resume pipelines.", no_args_is_help=True)


@app.command("list")
def list_pipelines(as_json: AsJson = False) -> None:
    """List pipelines, with their state and lag. Needs an admin key."""
    from cli.client import Client

    answer = Client(admin=True).get("/admin/pipelines")
    print_json(answer) if as_json else _print_pipelines(answer["data"])


@app.command("pause", help="Make no further task; records wait in Kafka. Needs an admin key.")
@app.command("resume", help="Go on where the pipeline was paused. Needs an admin key.")
def pause_or_resume(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    from cli.client import Client, path_of

    pipeline = Client(admin=True).post(path_of("admin", "pipelines", name, str(context.info_name)))
    print_json(pipeline) if as_json else _print_pipelines([pipeline])


@app.command("try")
def try_record(
    name: str,
    sample: Annotated[typer.FileBinaryRead, typer.Argument(help="A file that holds one record, or - for stdin.")] = "-",  # type: ignore[assignment]
    key: Annotated[str | None, typer.Option(help="The record's Kafka key.")] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="One of its headers.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the prompt for a sample record. It needs only the config, and stores and sends nothing."""
    from cli.client import ClientError
    from llmspool.pipelines.trial import try_sample
    from llmspool.refusals import Refusal
    from llmspool.settings import load_settings

    headers = {label: value.encode() for label, _, value in (each.partition("=") for each in header or ())}
    try:
        task = try_sample(load_settings(database_url=None), name, sample.read(), key, headers)
    except Refusal as refusal:
        raise ClientError(str(refusal)) from None
    if as_json:
        print_json({"skipped": task is None} | (task or {}))
    elif task is None:
        print("The pipeline would skip this record.")
    else:
        _print_task(task)


def _print_task(task: dict[str, Any]) -> None:
    for message in task.pop("messages"):
        content = message.get("content")
        print(f"--- {message['role']}")
        for part in content if isinstance(content, list) else [{"text": content or ""}]:
            print_text(part["text"] if "text" in part else f"[{part['type']}, {len(str(part)):,} characters]")
    print("---")
    for name, value in task.items():
        if value is not None and name != "response_schema":
            print_text(f"{name}: {value}")


def _print_pipelines(pipelines: list[dict[str, Any]]) -> None:
    def row(each: dict[str, Any]) -> tuple[str, ...]:
        counts = (f"{each[name]:,}" for name in ("lag", "tasks", "skipped", "unreadable"))
        return each["name"], each["state"], each["source"], *counts, each["waiting"] and each["waiting"]["message"]

    print_table(("NAME", "STATE", "SOURCE", "LAG", "TASKS", "SKIPPED", "UNREADABLE", "WAITS FOR"), map(row, pipelines))
