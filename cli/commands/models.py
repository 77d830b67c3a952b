"""`llmspool models` and `llmspool usage`"""

from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json, print_table

Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="In UTC.")]

app = typer.Typer(help="See, pause and resume models. Needs an admin key.", no_args_is_help=True)


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List models, with their state and the limits in force."""
    from cli.client import Client

    answer = Client(admin=True).get("/admin/models")
    print_json(answer) if as_json else _print_models(answer["data"])


@app.command("pause", help="Start no further call to a model.")
@app.command("resume", help="End a pause, or probe a parked model at once.")
def pause_or_resume(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    from cli.client import Client, path_of

    model = Client(admin=True).post(path_of("admin", "models", name, str(context.info_name)))
    print_json(model) if as_json else _print_models([model])


def usage(
    tenant: str | None = None, model: str | None = None, since: Day = None, until: Day = None, as_json: AsJson = False
) -> None:
    """Print calls, tokens and cost by day, tenant and model; by default for 30 days."""
    from cli.client import Client

    answer = Client(admin=True).get("/usage", tenant=tenant, model=model, since=since, until=until)
    if as_json:
        print_json(answer)
        return
    counts = ("calls", "input_tokens", "output_tokens")
    print_table(
        ("DAY", "TENANT", "MODEL", "CALLS", "TOKENS IN", "TOKENS OUT", answer["currency"], "POSSIBLY BILLED"),
        (
            (
                *(row["day"], row["tenant"], row["model"]),
                *(f"{row[each]:,}" for each in counts),
                f"{row['cost']:,.4f}",
                row["possibly_billed_calls"]
                and f"{row['possibly_billed_calls']:,} ({row['possibly_billed_cost']:,.4f})",
            )
            for row in answer["data"]
        ),
    )


def _print_models(models: list[dict[str, Any]]) -> None:
    def row(model: dict[str, Any]) -> tuple[Any, ...]:
        limits = (model["limits"][each] for each in ("concurrency", "requests_per_minute", "tokens_per_minute"))
        cap = "" if model["spending_cap"] is None else f" of {model['spending_cap']:,.2f}"
        spent = f"{model['spent']:,.2f}{cap} this {model['spending_period']}"
        error = (model["last_error"] or "")[:80]
        return model["name"], model["state"], str(model["running"]), *limits, spent, error

    headings = ("NAME", "STATE", "RUNNING", "AT ONCE", "REQUESTS/MIN", "TOKENS/MIN", "SPENT", "LAST ERROR")
    print_table(headings, map(row, models))
