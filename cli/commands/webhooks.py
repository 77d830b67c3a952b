"""`llmspool redeliver`"""

from typing import Annotated

import typer

from cli.commands.dlq import DryRun, Moment
from cli.output import AsJson, print_json


def redeliver(
    created_after: Annotated[str, typer.Option(metavar="TIME", help="Such as 2027-01-02T09:30:00Z.")],
    created_before: Moment = None,
    tenant: Annotated[str | None, typer.Option(help="Needs an admin key. By default, your own.")] = None,
    status: Annotated[str | None, typer.Option(help="Only those queued, succeeded or failed.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Send the webhooks of a range of time again. No model is called."""
    from cli.client import Client

    answer = Client(admin=tenant is not None).post(
        "/webhooks/redeliver",
        tenant=tenant,
        created_after=created_after,
        created_before=created_before,
        status=status,
        dry_run=dry_run,
    )
    if as_json:
        print_json(answer)
    else:
        webhooks = f"{answer['count']} webhook{'s' * (answer['count'] != 1)} of the tenant {answer['tenant']}"
        print(f"{'Would send' if dry_run else 'Sending'} {webhooks} again.")
