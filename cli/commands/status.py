"""`llmspool status`"""

import math
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json, print_table

BLOCKS, PLAIN_BLOCKS = "▁▂▃▄▅▆▇█", "_.-:=+*#"
SPARK_WIDTH = 32


def status(
    window: Annotated[int, typer.Option(metavar="SECONDS", help="How far to look back; up to 7 days.")] = 900,
    as_json: AsJson = False,
) -> None:
    """Print the backlog, workers, throughput, errors, spend and each model's state. Needs an admin key."""
    from cli.client import Client

    overview = Client(admin=True).get("/admin/overview", window=window)
    if as_json:
        print_json(overview)
        return
    _print_present(overview)
    print()
    _print_past(overview, window)
    print()
    _print_models(overview)
    if advice := _advice(overview):
        print("", *advice, sep="\n")


def _print_present(overview: dict[str, Any]) -> None:
    system = overview["system"]
    print_table(
        ("Queued", _with_oldest(overview["queued"], overview["oldest_seconds"])),
        [
            ("Running", f"{overview['running']:,} of {system['slots']:,} slots"),
            ("Dead letters", f"{overview['dead_letters']:,}"),
            ("Workers", f"{system['workers']:,}"),
            ("Relays", f"{system['relays']:,}"),
            ("Outbox", _with_oldest(system["outbox"], system["outbox_seconds"])),
        ],
    )


def _print_past(overview: dict[str, Any], window: int) -> None:
    totals = overview["totals"]
    calls, wait = totals["succeeded"] + totals["failed"], totals["wait_seconds"]
    share = f" ({totals['failed'] / calls:.1%})" if calls else ""
    rows = [
        ("Answers", "succeeded", f"{totals['succeeded']:,}"),
        ("Failed calls", "failed", f"{totals['failed']:,}{share}"),
        ("Backlog", "backlog", f"{max(point['backlog'] or 0 for point in overview['series']):,} at most"),
        ("Wait", "wait_seconds", "-" if wait is None else f"{_duration(wait)} on average"),
        ("Spent", "cost", f"{totals['cost']:,.4f} {overview['currency']}"),
    ]
    blocks = BLOCKS if sys.stdout.encoding.lower().startswith("utf") else PLAIN_BLOCKS
    print_table(
        (f"LAST {_duration(window).upper()}", "", ""),
        ((title, spark([point[name] for point in overview["series"]], blocks), total) for title, name, total in rows),
    )


def _print_models(overview: dict[str, Any]) -> None:
    def row(model: dict[str, Any]) -> tuple[str, ...]:
        queued, error = _with_oldest(model["queued"], model["oldest_seconds"]), (model["last_error"] or "")[:60]
        return model["name"], model["state"], queued, f"{model['running']:,}", error

    print_table(("MODEL", "STATE", "QUEUED", "RUNNING", "LAST ERROR"), map(row, overview["models"]))


def _advice(overview: dict[str, Any]) -> list[str]:
    lines = {
        "No relay is running, so no task reaches a worker.": not overview["system"]["relays"],
        "No worker is running.": not overview["system"]["workers"],
        "`llmspool diagnose` says why tasks wait.": overview["oldest_seconds"] > 60,
        "`llmspool dlq list` shows the dead letters.": overview["dead_letters"],
    }
    return [line for line, applies in lines.items() if applies]


def spark(values: Sequence[float | None], blocks: str = BLOCKS) -> str:
    """The peak of every few values. The lowest block is kept for 0, and `?` is for what was not measured."""
    size = math.ceil(len(values) / SPARK_WIDTH)
    groups = (values[start : start + size] for start in range(0, len(values), size))
    peaks = [max((each for each in group if each is not None), default=None) for group in groups]
    top = max(each or 0 for each in peaks) or 1
    return "".join("?" if each is None else blocks[math.ceil(each / top * (len(blocks) - 1))] for each in peaks)


def _with_oldest(count: int, seconds: float) -> str:
    return f"{count:,}" + (f", the oldest for {_duration(seconds)}" if seconds >= 1 else "")


def _duration(seconds: float) -> str:
    units = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))
    length, unit = next(((length, unit) for length, unit in units if seconds >= length), (0.001, "ms"))
    return f"{round(seconds / length, 1):g} {unit}"
