"""`llmspool drill`"""

import dataclasses
import logging
import secrets
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cli.output import AsJson, print_json


def drill(
    seed: Annotated[int | None, typer.Option(help="Repeats an earlier plan.", show_default="random")] = None,
    tasks: Annotated[int, typer.Option(min=1, max=1_000_000, help="Shared among the faults.")] = 10_000,
    faults: Annotated[int | None, typer.Option(min=1, max=1000, show_default="each once")] = None,
    only: Annotated[str | None, typer.Option(metavar="NAME,...", help="Only these faults.")] = None,
    without: Annotated[
        str | None, typer.Option(metavar="SAFEGUARD", help="Take a safeguard out, to see the drill fail.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Shorter leases, sessions and outages.")] = False,
    patience: Annotated[
        float | None,
        typer.Option(min=1, help="Seconds with no progress before tasks count as lost.", show_default="120"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Break a throwaway stack on loopback, and check that nothing is lost. Touches no configured deployment."""
    from cli.drill.arena import QUICK, REAL, Arena
    from cli.drill.run import FAULTS, Round, plan, run_drill
    from cli.drill.sabotage import SAFEGUARDS
    from cli.drill.summary import print_summary
    from cli.stack.errors import StackError

    if without and without not in SAFEGUARDS:
        raise typer.BadParameter(f"choose from: {', '.join(SAFEGUARDS)}", param_hint="--without")
    names = only.split(",") if only else [SAFEGUARDS[without][2]] if without else list(FAULTS)
    if not set(names) <= FAULTS.keys():
        raise typer.BadParameter(f"choose from: {', '.join(FAULTS)}", param_hint="--only")
    seed = secrets.randbelow(10**6) if seed is None else seed
    planned = plan(seed, names, faults or len(names))
    timing = QUICK if quick else REAL

    def show_round(number: int, played: Round) -> None:
        recovery = "did not recover" if played.recovery_seconds is None else f"recovered in {played.recovery_seconds} s"
        typer.echo(f"{number:4}/{len(planned)}  {played.fault:24}{recovery}", err=True)

    folder = Path(tempfile.mkdtemp(prefix="llmspool-drill-"))
    typer.echo(f"Seed {seed}: {len(planned)} faults and {tasks:,} tasks, in {folder}", err=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable()  # The drill's own Kafka clients would report each fault it injects.
    failed = False
    try:
        arena = Arena(folder, timing._replace(patience=patience or timing.patience), without)
        report = run_drill(arena, seed, planned, tasks, show_round)
        failed = bool(report.violations)
    except StackError as error:
        failed = True
        typer.echo(f"Error: {error}", err=True)
    else:
        print_json(dataclasses.asdict(report)) if as_json else print_summary(report)
    finally:
        if failed:
            typer.echo(f"The logs and data are kept in {folder}", err=True)
        else:
            shutil.rmtree(folder)
    raise typer.Exit(failed)
