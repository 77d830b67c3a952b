"""`llmspool up`"""

from pathlib import Path
from typing import Annotated

import platformdirs
import typer


def up(
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where data, keys and logs are kept.", show_default="your user data folder", file_okay=False),
    ] = None,
    port: Annotated[int, typer.Option(help="The API's port, on 127.0.0.1.", min=1, max=65535)] = 8000,
    external: Annotated[
        bool,
        typer.Option("--external", help="Use DATABASE_URL and KAFKA_BOOTSTRAP_SERVERS where they are set."),
    ] = False,
) -> None:
    """Run everything on this machine, installing what is missing. Ctrl-C stops it all."""
    from cli.stack.errors import StackError
    from cli.stack.up import run_until_stopped
    from llmspool.settings import SettingError

    folder = data_dir or platformdirs.user_data_path("llmspool")
    try:
        run_until_stopped(folder.expanduser().absolute(), port, external)
    except (StackError, SettingError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
