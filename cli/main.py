"""The `llmspool` command."""

import typer

from cli.commands import (
    diagnose,
    dlq,
    drill,
    keys,
    models,
    pipelines,
    roles,
    run,
    setup,
    status,
    tasks,
    tenants,
    up,
    webhooks,
)

app = typer.Typer(
    help="LLM calls as durable asynchronous tasks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in {
    "Run": (up.up, roles.api, roles.relay, roles.worker),
    "Set up": (setup.migrate, setup.topics),
    "Check": (status.status, diagnose.diagnose, drill.drill),
    "Use": (tasks.submit, tasks.get, tasks.cancel, run.run, webhooks.redeliver, models.usage),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(dlq.app, name="dlq", rich_help_panel="Use")
app.add_typer(models.app, name="models", rich_help_panel="Manage")
app.add_typer(pipelines.app, name="pipeline", rich_help_panel="Manage")
app.add_typer(tenants.app, name="tenants", rich_help_panel="Manage")
app.add_typer(keys.app, name="keys", rich_help_panel="Manage")


def main() -> None:
    try:
        app(prog_name="llmspool")
    except Exception as error:
        from cli.client import ClientError
        from llmspool.settings import SettingError

        if not isinstance(error, ClientError | SettingError):
            raise
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
