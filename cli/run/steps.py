"""A run from start to end: read, estimate, send, wait, write."""

import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import islice

import typer

from cli.client import Client, ClientError
from cli.run.answers import Outcome, write_answers, write_batch_output
from cli.run.batches import Batches
from cli.run.display import Display, counted
from cli.run.estimate import ASSUMED_TOKENS, Estimate, estimate
from cli.run.journal import Journal
from cli.run.order import Order
from cli.run.prompt import Prompt
from cli.run.requests import BATCH_FILE_KEYS, FromBatchFile, FromPrompt, Request, choose_model
from cli.run.server import Json, Server
from cli.tables.files import format_of, open_table
from cli.tables.table import MAX_COLUMNS, Row, Table, named
from cli.tables.workbook import MAX_ROWS

ASK_ABOVE_REQUESTS = 1000
INTERRUPTED = 130


def carry_out(order: Order) -> Json:
    """Gives the summary."""
    display = Display()
    try:
        return _carry_out(order, display)
    except KeyboardInterrupt:
        display.say(
            "Stopped. The server goes on with the rows that it was sent. Run the same command again to "
            "pick up their answers, or add --cancel to stop them."
        )
        raise typer.Exit(INTERRUPTED) from None
    except (OSError, sqlite3.OperationalError) as error:
        raise ClientError(f"{error}. Put that right and run the same command again: no answer is lost.") from None


def _carry_out(order: Order, display: Display) -> Json:
    prompt = None if order.prompt is None else Prompt(order.prompt, order.system)
    table = None if order.cancel and not prompt and format_of(order.file) != "jsonl" else _open(order, prompt)
    server = Server(Client(), display.say)
    display.currency = next((model["currency"] for model in server.models), "")
    with closing(Journal(order.journal)) as journal:
        if table and prompt:
            model = choose_model(server.models, order.model)
            journal.plan(_planned(order, table, FromPrompt(prompt, table.columns, model, order.options)))
        elif table:
            journal.plan(_planned(order, table, FromBatchFile(server.models, order.model, order.options)))
        batches = Batches(server, journal, display)
        batches.catch_up(give_up_lost=order.retry_failed and not order.dry_run)
        if not order.dry_run:
            batches.settle_unstarted(resume=not order.cancel)
        summary: Json = {"currency": display.currency}
        if order.cancel:
            summary["cancelled_batches"] = stopped = batches.cancel()
            display.say("Cancelled. The answers so far are kept." if stopped else "Nothing is running for this file.")
        if table is None:
            return summary
        if not order.cancel:
            journal.choose_due(order.retry_failed)
            expected = estimate(journal, server.models)
            _announce(order, table, journal, expected, display)
            summary["estimate"] = asdict(expected)
            if order.dry_run:
                return summary | {"rows": journal.rows_by_state().total()}
            if expected.requests > ASK_ABOVE_REQUESTS and not order.yes and sys.stdin.isatty() and sys.stderr.isatty():
                typer.confirm("Go ahead?", default=True, abort=True, err=True)
            batches.finish()
        if prompt is None and format_of(order.output) == "jsonl":
            outcome = write_batch_output(order.output, table, journal)
        else:
            outcome = write_answers(order.output, table, journal, order.schema)
        cost = journal.cost(journal.parts_in_use())
        _conclude(order, journal, outcome, cost, display)
        return {"output": str(order.output), **asdict(outcome), "cost": cost, **summary}


def _open(order: Order, prompt: Prompt | None) -> Table | None:
    fits = prompt.fits if prompt else lambda _columns: True
    table = open_table(order.file, fits, order.encoding, order.sheet, order.header_row)
    if prompt:
        prompt.for_columns(table.columns)
    elif format_of(order.file) != "jsonl" or not set(table.columns) >= BATCH_FILE_KEYS:
        if order.cancel:
            return None
        columns = named(table.columns)
        raise ClientError(
            f"Say what to ask of each row, such as --prompt 'Summarise: {{{{ {columns[-1]} }}}}'. "
            f"The columns are: {', '.join(columns)}."
        )
    return table


def _planned(order: Order, table: Table, request_for: Callable[[Row], Request]) -> Iterator[tuple[Row, Request | None]]:
    count, to_workbook = 0, format_of(order.output) == "xlsx"
    added = len((order.schema or {}).get("properties", ())) + 3
    for count, row in enumerate(islice(table.rows, order.limit), 1):
        if to_workbook and (count > MAX_ROWS or max(len(row.cells), len(table.columns)) + added > MAX_COLUMNS):
            raise ClientError(
                f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Choose a .csv or .jsonl output."
            )
        try:
            request = None if row.problem else request_for(row)
        except ValueError as error:
            row, request = row._replace(problem=str(error)), None
        yield row, request
    if not count:
        raise ClientError(f"{order.file} has no rows below its header.")


def _announce(order: Order, table: Table, journal: Journal, expected: Estimate, display: Display) -> None:
    rows = journal.rows_by_state()
    states = {
        "answered": "already answered",
        "sent": "already on the server",
        "failed": "failed before",
        "unusable": "cannot be sent",
        "due": "to send",
    }
    line = f"{counted(rows.total(), 'row')} of {order.file}{f' ({table.place})' if table.place else ''}: "
    line += ", ".join(f"{rows[state]:,} {words}" for state, words in states.items() if rows[state])
    if expected.requests < rows["due"]:
        line += f" in {counted(expected.requests, 'call')}, since some are alike"
    display.say(f"{line}.")
    if expected.requests:
        cost = "the model has no prices set" if expected.cost is None else display.money(expected.cost)
        display.say(f"Estimate: {expected.input_tokens:,} tokens in, {expected.output_tokens:,} out; {cost}.")
        if not expected.measured and order.limit is None:
            display.say(f"That supposes answers of up to {ASSUMED_TOKENS} tokens. A trial with --limit measures them.")
    if other := sum(journal.unanswered(part)[1] for part in journal.open_parts()):
        display.say(f"The server also has {counted(other, 'other row')} from an earlier run. --cancel stops them.")


def _conclude(order: Order, journal: Journal, outcome: Outcome, cost: float | None, display: Display) -> None:
    spent = "" if cost is None else f" Cost: {display.money(cost)}."
    display.say(f"Wrote {order.output}: {outcome.succeeded:,} answered, {outcome.failed:,} failed.{spent}")
    for each in outcome.first_errors:
        display.say(f"Row {each['row']}: {each['error'][:300]}")
    if journal.rows_by_state()["failed"]:
        display.say("To try the failed rows again, add --retry-failed.")
    if outcome.cut_short:
        display.say(f"The token cap cut {counted(outcome.cut_short, 'answer')} short. --max-tokens raises it.")
