"""`llmspool api`, `relay` and `worker`"""

from importlib import import_module
from typing import Annotated

import typer

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
LOOPBACK = "127.0.0.1"


def api(host: Host = LOOPBACK, port: Port = 8000) -> None:
    """Serve the HTTP API."""
    _run("api", "app.main", host, port)


def relay(host: Host = LOOPBACK, port: Port = 8001) -> None:
    """Publish the outbox to Kafka, and recover lost work. The port serves health checks."""
    _run("relay", "relay.main", host, port)


def worker(host: Host = LOOPBACK, port: Port = 8002) -> None:
    """Call models and deliver webhooks. The port serves health checks."""
    _run("worker", "worker.main", host, port)


def _run(name: str, module: str, host: str, port: int) -> None:
    from llmspool.runtime.role import run_role
    from llmspool.settings import load_settings

    run_role(name, import_module(module).main, load_settings(), host, port)
