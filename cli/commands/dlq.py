"""`llmspool dlq`"""

from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json, print_table

PATH = "/dead-letters"
PAST_TENSE = {"requeue": "Requeued", "dismiss": "Dismissed"}

Moment = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2027-01-02T09:30:00Z.")]

DryRun = Annotated[bool, typer.Option("--dry-run", help="Count them, and change nothing.")]

app = typer.Typer(help="List, requeue and dismiss dead letters. With an admin key, every tenant's.")


@app.callback(invoke_without_command=True)
def list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_dead_letters(as_json=as_json)
    elif as_json:
        raise typer.BadParameter(f"put it after `{context.invoked_subcommand}`", param_hint="--json")


@app.command("list")
def list_dead_letters(
    tenant: str | None = None,
    model: str | None = None,
    error_type: str | None = None,
    failed_after: Moment = None,
    failed_before: Moment = None,
    limit: int = 50,
    cursor: str | None = None,
    as_json: AsJson = False,
) -> None:
    """List dead letters, newest first."""
    from cli.client import Client

    page = Client(admin=True).get(
        PATH,
        tenant=tenant,
        model=model,
        error_type=error_type,
        failed_after=failed_after,
        failed_before=failed_before,
        limit=limit,
        cursor=cursor,
    )
    if as_json:
        print_json(page)
    elif not page["data"]:
        print("No dead letters.")
    else:
        print_table(("ID", "FAILED (UTC)", "TENANT", "MODEL", "ERROR", "MESSAGE"), map(_row, page["data"]))
        if page["next"]:
            typer.echo(f"There are more: add --cursor {page['next']}", err=True)


def _row(task: dict[str, Any]) -> tuple[str, ...]:
    failed, error = task["finished_at"][:19].replace("T", " "), task["error"]
    return task["id"], failed, task["tenant"], task["model"], error["type"], error["message"][:80]


@app.command("requeue", help="Run dead letters again: those named, those that match, or --all.")
@app.command("dismiss", help="Take dead letters off the list: those named, those that match, or --all.")
def act_on_dead_letters(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
    tenant: str | None = None,
    model: str | None = None,
    error_type: str | None = None,
    failed_after: Moment = None,
    failed_before: Moment = None,
    limit: Annotated[int | None, typer.Option(help="At most this many, oldest first.")] = None,
    to_model: Annotated[str | None, typer.Option(help="Requeue them on this model instead.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    from cli.client import Client, ClientError

    verb = str(context.info_name)
    selection = {
        "ids": ids or None,
        "tenant": tenant,
        "model": model,
        "error_type": error_type,
        "failed_after": failed_after,
        "failed_before": failed_before,
    }
    if not everything and not any(selection.values()):
        raise ClientError(f"Say what to {verb}: ids, a filter such as --error-type, or --all.")
    answer = Client(admin=True).post(f"{PATH}/{verb}", **selection, limit=limit, to_model=to_model, dry_run=dry_run)
    count = answer["count"]
    if as_json:
        print_json(answer)
    else:
        print(f"{f'Would {verb}' if dry_run else PAST_TENSE[verb]} {count} dead letter{'s' * (count != 1)}.")
        if answer.get("estimated_cost") is not None:
            print(f"Estimated cost: {answer['estimated_cost']:,.4f}, with answers as long as their caps.")
        if answer["passed_over"]:
            print(f"{answer['passed_over']} more may not run: unreadable, model gone or not allowed, or over the cap.")
    if ids and limit is None and count < len(set(ids)):
        raise ClientError(f"Not every id given is a dead letter to {verb}.")
