"""`llmspool run`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cli.output import print_json

SOME_ROWS_FAILED = 3


def run(
    file: Annotated[Path, typer.Argument(help="A .csv, .tsv, .xlsx or .jsonl table, or an OpenAI batch file.")],
    prompt: Annotated[
        str | None, Option("--prompt", "-p", help="What to ask of each row. {{ name }} stands for that column's cell.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Its ending gives the format. By default, FILE-answers beside FILE.")
    ] = None,
    prompt_file: Annotated[Path | None, Option(help="Read the prompt from this file.")] = None,
    schema: Annotated[
        str | None, Option(help="A JSON Schema, or a file with one. Each of its fields becomes a column.")
    ] = None,
    system: Annotated[str | None, Option(help="A system message. It may name columns too.")] = None,
    model: Annotated[str | None, Option(help="By default, the server's default model.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, max=10_000_000, help="Caps each answer.")] = None,
    temperature: Annotated[float | None, Option(min=0, max=2)] = None,
    limit: Annotated[int | None, Option(min=1, help="A trial: only this many rows, from the top.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the estimate, and send nothing.")] = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Send the rows that failed before again.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop what the server is still doing for FILE.")] = False,
    encoding: Annotated[str, Option(help="Of a text file, such as gbk, cp1252 or utf-16.")] = "utf-8",
    sheet: Annotated[str | None, Option(help="By default, the first that has the prompt's columns.")] = None,
    header_row: Annotated[
        int | None, Option(min=1, help="The row with the columns' names, if it is not found by itself.")
    ] = None,
    journal: Annotated[Path | None, Option(help="Where progress is kept. By default, FILE.llmspool.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before a large run.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print a summary as JSON.")] = False,
) -> None:
    """Run a prompt over every row of a table. Run it again to resume. Exits with 3 if some rows failed."""
    from cli.client import ClientError
    from cli.run.journal import journal_path
    from cli.run.order import Order, read_option, read_schema
    from cli.run.steps import carry_out

    if prompt is not None and prompt_file:
        raise ClientError("Give either --prompt or --prompt-file.")
    order = Order(
        file=file,
        output=output or file.parent / f"{file.stem}-answers{file.suffix}",
        journal=journal or journal_path(file),
        prompt=read_option("--prompt-file", prompt_file) if prompt_file else prompt,
        system=system,
        schema=None if schema is None else read_schema(schema),
        model=model,
        max_tokens=max_tokens,
        temperature=temperature,
        limit=limit,
        encoding=encoding,
        sheet=sheet,
        header_row=header_row,
        retry_failed=retry_failed,
        dry_run=dry_run,
        cancel=cancel,
        yes=yes,
    )
    summary = carry_out(order)
    if as_json:
        print_json(summary)
    if summary.get("failed") and not cancel:
        raise typer.Exit(SOME_ROWS_FAILED)
