"""`llmspool drill`"""

import contextlib
import dataclasses
import logging
import math
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json


def _count(meaning: str, default: str) -> Any:
    return typer.Option(min=0, max=1_000_000, help=meaning, show_default=default)


def drill(
    seed: Annotated[int | None, typer.Option(help="Repeats an earlier plan.", show_default="random")] = None,
    tasks: Annotated[int, typer.Option(min=1, max=1_000_000, help="Shared among the faults.")] = 10_000,
    records: Annotated[int | None, _count("Records for a pipeline.", "half of --tasks")] = None,
    keys: Annotated[int | None, _count("Ordering keys, of 50 tasks each.", "one for 200 tasks")] = None,
    lines: Annotated[int | None, _count("Lines of batches, one batch for each fault.", "half of --tasks")] = None,
    faults: Annotated[int | None, typer.Option(min=1, max=1000, show_default="each once")] = None,
    only: Annotated[str | None, typer.Option(metavar="NAME,...", help="Only these faults, or causes.")] = None,
    without: Annotated[
        str | None, typer.Option(metavar="SAFEGUARD", help="Take a safeguard out, to see the drill fail.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Shorter leases, sessions and outages.")] = False,
    patience: Annotated[
        float | None,
        typer.Option(min=1, help="Seconds with no progress before tasks count as lost.", show_default="120"),
    ] = None,
    causes: Annotated[
        bool, typer.Option("--causes", help="Instead, stage causes of slow work, and check the diagnosis of each.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Break a throwaway stack on loopback, and check that nothing is lost. Touches no configured deployment."""
    from cli.drill.arena import QUICK, REAL, Arena
    from cli.drill.run import FAULTS, Round, plan, run_drill
    from cli.drill.sabotage import SAFEGUARDS
    from cli.drill.summary import print_summary
    from cli.drill.workloads import Sizes

    if causes:
        if seed is not None or faults or without or quick:
            raise typer.BadParameter("takes only --only, --patience and --json", param_hint="--causes")
        _drill_causes(only, patience, as_json)
        return
    if without and without not in SAFEGUARDS:
        raise typer.BadParameter(f"choose from: {', '.join(SAFEGUARDS)}", param_hint="--without")
    names = _chosen(only or (without and SAFEGUARDS[without][2]), list(FAULTS))
    seed = secrets.randbelow(10**6) if seed is None else seed
    planned = plan(seed, names, faults or len(names))
    timing = QUICK if quick else REAL
    sizes = Sizes(
        tasks,
        tasks // 2 if records is None else records,
        math.ceil(tasks / 200) if keys is None else keys,
        tasks // 2 if lines is None else lines,
    )

    def show_round(number: int, played: Round) -> None:
        recovery = "did not recover" if played.recovery_seconds is None else f"recovered in {played.recovery_seconds} s"
        typer.echo(f"{number:4}/{len(planned)}  {played.fault:24}{recovery}", err=True)

    with _folder_kept_on_failure() as folder:
        typer.echo(f"Seed {seed}: {len(planned)} faults and {tasks:,} tasks, in {folder}", err=True)
        arena = Arena(folder, timing._replace(patience=patience or timing.patience), without)
        report = run_drill(arena, seed, planned, sizes, show_round)
        print_json(dataclasses.asdict(report)) if as_json else print_summary(report)
        if report.violations:
            raise typer.Exit(1)


def _drill_causes(only: str | None, patience: float | None, as_json: bool) -> None:
    from pydantic_core import to_jsonable_python

    from cli.drill.cause_run import PATIENCE_SECONDS, run_causes
    from cli.drill.cause_stage import Stage
    from cli.drill.causes import CAUSES

    names, verdicts = _chosen(only, list(CAUSES)), []
    with _folder_kept_on_failure() as folder:
        typer.echo(f"{len(names)} scenes, in {folder}", err=True)
        with contextlib.closing(run_causes(Stage(folder), names, patience or PATIENCE_SECONDS)) as scenes:
            for each in scenes:
                verdicts.append(each)
                said = f"{each.first.cause}: {each.first.summary}" if each.first else "nothing found"
                before = f" (before that: {', '.join(each.said_before)})" if each.said_before else ""
                mark = "ok" if each.passed else "FAILED"
                typer.echo(f"{mark:7}{each.staged:17}{each.seconds:5.1f} s  {said}{before}", err=as_json)
        passed = all(each.passed for each in verdicts)
        print_json(to_jsonable_python(verdicts)) if as_json else print(f"The drill {'passed' if passed else 'failed'}.")
        if not passed:
            raise typer.Exit(1)


def _chosen(only: str | None, known: list[str]) -> list[str]:
    names = only.split(",") if only else known
    if not set(names) <= set(known):
        raise typer.BadParameter(f"choose from: {', '.join(known)}", param_hint="--only")
    return names


@contextlib.contextmanager
def _folder_kept_on_failure() -> Iterator[Path]:
    from cli.stack.errors import StackError

    folder = Path(tempfile.mkdtemp(prefix="llmspool-drill-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable()  # The drill's own Kafka clients would report each fault it injects.
    failed = False
    try:
        yield folder
    except (StackError, typer.Exit) as error:
        failed = True
        if isinstance(error, StackError):
            typer.echo(f"Error: {error}", err=True)
        typer.echo(f"The logs and data are kept in {folder}", err=True)
        raise typer.Exit(1) from None
    finally:
        if not failed:
            shutil.rmtree(folder)
