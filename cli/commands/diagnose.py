"""`llmspool diagnose`"""

from typing import Annotated

import typer

from cli.output import AsJson, print_json


def diagnose(
    window: Annotated[int, typer.Option(metavar="SECONDS", min=1, max=3600, help="How far to look back.")] = 300,
    reading: Annotated[bool, typer.Option("--reading", help="Add a model's reading: one paid call.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything is found.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say why work is slow or stopped, and what to do. Needs an admin key."""
    from cli.diagnosis.asking import ask
    from cli.diagnosis.printing import print_diagnosis, print_reading

    diagnosis = ask(window, reading=reading and as_json)
    if as_json:
        print_json(diagnosis.model_dump(mode="json"))
    else:
        print_diagnosis(diagnosis)
        if reading:  # Asked for apart, so that the findings do not wait for it.
            print_reading(ask(window, reading=True))
    causes = [finding.cause for finding in diagnosis.findings]
    raise typer.Exit("api_down" in causes or (check and bool(causes)))
