"""Starts a role's process, serves its HTTP port, and stops it on SIGTERM or SIGINT."""

import asyncio
import contextlib
import gc
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from importlib.metadata import version

import uvicorn
import uvloop
from starlette.types import ASGIApp

from llmspool.db.schema import require_schema
from llmspool.runtime import liveness
from llmspool.runtime.joined_writes import JoiningProtocol
from llmspool.runtime.loops import in_background
from llmspool.runtime.open_files import allow_open_files
from llmspool.runtime.responses import observed
from llmspool.settings import SettingError, Settings
from llmspool.settings.loading import environment
from llmspool.spool import Spool
from llmspool.telemetry import log, metrics, scrape, tracing
from llmspool.telemetry.instruments import Gauge
from llmspool.telemetry.shared_gauges import shared_sources

LISTEN_BACKLOG = 4096

ROLE = Gauge("role_info", "1 for each process.", "role", "version")


class Role:
    def __init__(self, name: str, spool: Spool, listener: socket.socket) -> None:
        self.name = name
        self.spool = spool
        self._listener = listener
        self._stopping = asyncio.Event()

    async def until_stopped(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stopping.set)
        # What start-up made lives for good, and the work makes few cycles: collect less, and less often.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        log.info("started", role=self.name, port=self._listener.getsockname()[1])
        await self._stopping.wait()
        log.info("stopping", role=self.name)

    @contextlib.asynccontextmanager
    async def serving(self, app: ASGIApp) -> AsyncIterator[None]:
        config = uvicorn.Config(
            observed(app),
            interface="asgi3",
            http=JoiningProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=LISTEN_BACKLOG,
            timeout_keep_alive=75,  # Longer than load balancers keep theirs, so that they close first.
            timeout_graceful_shutdown=int(self.spool.settings.database_timeout_seconds) + 1,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([self._listener]))
        try:
            yield
        finally:
            server.stop.set()
            await serving


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop = asyncio.Event()

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second. Once is enough to renew the Date header."""
        while not self.stop.is_set():
            await self.on_tick(0)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.stop.wait()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The role decides the order in which things stop.


def run_role(name: str, main: Callable[[Role], Awaitable[None]], settings: Settings, host: str, port: int) -> None:
    settings.require("database_url", "models")
    log.configure(settings.log_level)
    liveness.configure(settings)
    allow_open_files()
    require_schema(settings)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except (OSError, OverflowError) as error:
        raise SettingError(f"Cannot listen on {host} port {port} (see --host and --port): {error}") from None

    async def run() -> None:
        spool = Spool(settings)
        _offer_metrics(name, spool)
        async with contextlib.aclosing(spool.db), in_background(spool.db.signals.run()):
            await main(Role(name, spool, listener))

    try:
        with tracing.exporting(name, environment()):
            uvloop.run(run())
    except ExceptionGroup as group:
        cause: BaseException = group
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, SettingError):
            raise cause from None
        log.error("crashed", role=name, **log.describe(cause))
        raise SystemExit(1) from None
    finally:
        log.flush()


def _offer_metrics(role: str, spool: Spool) -> None:
    metrics.start_at_zero(role, spool.settings, spool.topics)
    scrape.meters[ROLE, (role, version("llmspool"))] = lambda: 1
    if role != "worker":  # There may be hundreds of those.
        scrape.sources += shared_sources(spool, with_spending=role == "relay")  # Every tenant can reach the API.
