"""Prints a diagnosis for someone who has just been woken."""

import shutil
import textwrap
from collections.abc import Iterator

import typer

from cli.output import harmless
from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Diagnosis, Finding
from llmspool.diagnosis.rules.wording import counted, duration, rate

WIDEST = 110
LABEL_WIDTH = 17
IN_FULL = 3  # Later findings get only their summary and next step.
_UNBROKEN_SPACE = "\xa0"


def print_diagnosis(diagnosis: Diagnosis) -> None:
    if not diagnosis.findings:
        window = duration(diagnosis.evidence.window_seconds)
        typer.secho(f"Nothing is wrong, going by the last {window}.\n", fg="green", bold=True)
    for number, finding in enumerate(diagnosis.findings, 1):
        _print_finding(number, finding)
    if not diagnosis.evidence.database_error:
        for label, text in _overview(diagnosis.evidence):
            typer.echo(_wrapped(f"{label:10}", text))


def print_reading(diagnosis: Diagnosis) -> None:
    if diagnosis.reading is None:
        typer.echo(_wrapped("\nNo reading: ", diagnosis.no_reading_because or ""))
        return
    typer.secho("\nA model's reading, which may be wrong:", bold=True)
    for paragraph in filter(str.strip, diagnosis.reading.splitlines()):
        typer.echo(_wrapped("   ", paragraph))


def _print_finding(number: int, finding: Finding) -> None:
    def line(label: str, text: str, *, bold: bool = False) -> None:
        typer.secho(_wrapped(f"   {label}".ljust(LABEL_WIDTH), text), bold=bold)

    headline = _wrapped(f"{number}. ", f"{finding.summary} [{finding.cause}]")
    typer.secho(headline, fg="red" if number == 1 else "yellow", bold=True)
    line("Do this", finding.next_step, bold=True)
    if number <= IN_FULL:
        for index, fact in enumerate(finding.evidence):
            line("" if index else "Evidence", fact)
        if finding.seconds_to_drain is not None:
            line("Drains in", f"About {duration(finding.seconds_to_drain)} at the present rate.")
        if finding.more_workers:
            line("More workers", finding.more_workers)
    typer.echo()


def _overview(evidence: Evidence) -> Iterator[tuple[str, str]]:
    queues, workers, kafka = evidence.queues, evidence.live_workers, evidence.kafka
    due, queued = sum(each.due for each in queues), sum(each.queued for each in queues)
    yield (
        "Tasks",
        f"{sum(each.running for each in queues):,} running, {due:,} due, {queued - due:,} for later, "
        f"{counted(sum(each.count for each in evidence.dead_letters), 'dead letter')}; "
        f"answers at {rate(sum(each.answers_per_second for each in evidence.models))}",
    )
    slots = f"{sum(each.free_slots for each in workers):,} of {sum(each.slots for each in workers):,} slots free"
    yield "Roles", f"{counted(len(evidence.live_relays), 'relay')}, {counted(len(workers), 'worker')}, {slots}"
    if kafka.workers and not kafka.workers.error:
        yield "Kafka", f"{counted(len(kafka.brokers), 'broker')}, a lag of {kafka.workers.lag:,}"
    groups = filter(None, (kafka.workers, *kafka.other_groups))
    for unseen in (
        kafka.error and f"Kafka's partitions. {kafka.error}",
        *(group.error and f"The group {group.name}: {group.error}" for group in groups),
        kafka.broker_logs_error,
    ):
        if unseen:
            yield "Not seen", unseen


def _wrapped(label: str, text: str) -> str:
    """A command in backticks stays on one line, to be copied."""
    parts = harmless(text).split("`")
    parts[1::2] = [part.replace(" ", _UNBROKEN_SPACE) for part in parts[1::2]]
    width = max(min(shutil.get_terminal_size().columns, WIDEST) - len(label), 20)
    lines = textwrap.wrap("`".join(parts), width, break_long_words=False, break_on_hyphens=False)
    return label + f"\n{' ' * len(label)}".join(lines).replace(_UNBROKEN_SPACE, " ")
