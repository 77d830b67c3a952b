"""`llmspool tenants`"""

import json
from typing import Annotated, Any

import typer

from cli.commands.keys import DAY, Overlap
from cli.output import AsJson, print_json, print_table

Allowed = Annotated[str | None, typer.Option(metavar="A,B|*", help="Those it may use; * for all, '' for none.")]

app = typer.Typer(help="Create tenants and set their limits. Needs an admin key.", no_args_is_help=True)


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List tenants, with their limits and load."""
    from cli.client import Client

    answer = Client(admin=True).get("/admin/tenants")
    print_json(answer) if as_json else _print_tenants(answer["data"])


@app.command("create", help="Create a tenant. Then give it a key with `llmspool keys create --tenant NAME`.")
@app.command("update", help="Change a tenant's limits. Those left out stay as they are.")
def set_limits(
    context: typer.Context,
    name: str,
    max_unfinished: Annotated[str | None, typer.Option(metavar="N|default", help="Queued and running tasks.")] = None,
    models: Allowed = None,
    lanes: Allowed = None,
    callback_topics: Annotated[str | None, typer.Option(metavar="A,B")] = None,
    buckets: Annotated[str | None, typer.Option(metavar="A,B/FOLDER", help="What it may refer to.")] = None,
    spending_cap: Annotated[str | None, typer.Option(metavar="AMOUNT|none")] = None,
    spending_period: Annotated[str | None, typer.Option(metavar="day|month")] = None,
    model_limits: Annotated[
        str | None, typer.Option(metavar="JSON", help='Such as {"deepseek": {"requests_per_minute": 60}}.')
    ] = None,
    as_json: AsJson = False,
) -> None:
    from cli.client import Client, path_of

    lists = {"models": models, "lanes": lanes, "callback_topics": callback_topics, "buckets": buckets}
    limits: dict[str, Any] = {
        field: None if text == "*" else text.replace(",", " ").split()
        for field, text in lists.items()
        if text is not None
    }
    if max_unfinished is not None:
        limits["max_unfinished"] = None if max_unfinished == "default" else max_unfinished
    if spending_cap is not None:
        limits["spending_cap"] = None if spending_cap == "none" else spending_cap
    if spending_period is not None:
        limits["spending_period"] = spending_period
    if model_limits is not None:
        try:
            limits["model_limits"] = json.loads(model_limits)
        except ValueError as error:
            raise typer.BadParameter(f"is not JSON: {error}", param_hint="--model-limits") from None
    if context.info_name == "create":
        tenant = Client(admin=True).post("/admin/tenants", name=name, **limits)
    else:
        tenant = Client(admin=True).patch(path_of("admin", "tenants", name), **limits)
    print_json(tenant) if as_json else _print_tenants([tenant])


@app.command("webhook-secret")
def webhook_secret(
    name: str,
    rotate: Annotated[bool, typer.Option("--rotate", help="Make a new one first.")] = False,
    overlap_seconds: Overlap = DAY,
    as_json: AsJson = False,
) -> None:
    """Print the secret that signs a tenant's webhooks."""
    from cli.client import Client, path_of

    client, path = Client(admin=True), path_of("admin", "tenants", name, "webhook-secret")
    answer = client.post(f"{path}/rotate?overlap_seconds={overlap_seconds}") if rotate else client.get(path)
    print_json(answer) if as_json else print(answer["secret"])


def _print_tenants(tenants: list[dict[str, Any]]) -> None:
    def row(tenant: dict[str, Any]) -> tuple[str, ...]:
        cap = "default" if tenant["max_unfinished"] is None else f"{tenant['max_unfinished']:,}"
        lists = (tenant[field] for field in ("models", "lanes", "callback_topics"))
        return (
            tenant["name"],
            f"{tenant['unfinished']:,}",
            cap,
            *("*" if each is None else ",".join(each) for each in lists),
        )

    print_table(("NAME", "UNFINISHED", "CAP", "MODELS", "LANES", "CALLBACK TOPICS"), map(row, tenants))
