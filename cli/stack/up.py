"""Runs the whole of llmspool on this machine until it is told to stop."""

import fcntl
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType

import httpx

from cli.stack.env_file import write_env_file
from cli.stack.errors import StackError
from cli.stack.kafka import Kafka
from cli.stack.model import PARALLEL_CALLS, LocalModel
from cli.stack.ports import HOST, is_free, kept_port
from cli.stack.postgres import Postgres
from cli.stack.process import Process, end_leftovers
from cli.stack.roles import LLMSPOOL, Role
from cli.stack.running import announced
from cli.stack.supervisor import supervise
from cli.stack.up_settings import access_settings, plaintext_kafka, users_settings
from cli.stack.welcome import welcome
from llmspool.settings import Settings

HAND_BACK_SECONDS = 15  # what a role gets, after its drain, to hand back calls and close


def run_until_stopped(data_dir: Path, port: int, external: bool) -> None:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(KeyboardInterrupt), _locked(data_dir), ExitStack() as on_exit:
        _interrupt_on_signals()
        settings = users_settings(data_dir, external)
        end_leftovers(data_dir)
        if not is_free(port):
            raise StackError(f"Port {port} is taken, or not open to this user. Choose another with --port.")
        stack = _Stack(settings, data_dir, port, on_exit)
        if not settings.database_url:
            stack.start_postgres()
        if not settings.kafka_bootstrap_servers:
            stack.start_kafka()
        if not settings.models:
            stack.start_model()
        write_env_file(data_dir / ".env", stack.env)
        stack.start_roles()
        on_exit.enter_context(announced(data_dir / ".env"))
        print(welcome(settings, stack.env, data_dir), flush=True)
        _warn_of_revoked_key(stack.env, data_dir)
        supervise(stack.restarts)
    _say("Stopped.")


class _Stack:
    """Each part adds its address to `env`, and is stopped by `on_exit` before the parts it relies on."""

    def __init__(self, settings: Settings, data_dir: Path, port: int, on_exit: ExitStack) -> None:
        self._settings = settings
        self._data_dir = data_dir
        self._port = port
        self._on_exit = on_exit
        self.env = {"LLMSPOOL_URL": f"http://{HOST}:{port}"} | access_settings(settings, data_dir)
        self.restarts: dict[Process, Callable[[], None]] = {}

    def start_postgres(self) -> None:
        postgres = Postgres(self._data_dir)
        self._start("PostgreSQL", postgres, postgres.process)
        self.env["LLMSPOOL_DATABASE_URL"] = postgres.url

    def start_kafka(self) -> None:
        kafka = Kafka(self._data_dir)
        self._start("Kafka", kafka, kafka.brokers[0])
        self.env["LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS"] = kafka.bootstrap_servers
        self.env |= plaintext_kafka(self._settings)

    def start_model(self) -> None:
        model = LocalModel(self._data_dir)
        self._start("a small local model", model, model.process)
        self.env["LLMSPOOL_MODEL_BASE_URL"] = model.base_url
        self.env["LLMSPOOL_MODEL_NAME"] = model.name
        if "concurrency" not in self._settings.model_fields_set:
            self.env["LLMSPOOL_CONCURRENCY"] = str(PARALLEL_CALLS)

    def start_roles(self) -> None:
        _say("Preparing the tables and topics ...")
        sources = [] if self._settings.kafka_bootstrap_servers else ["--sources"]  # Nobody else would, on our broker.
        Process("migrate", [*LLMSPOOL, "migrate", *sources], self._data_dir, self.env).run()
        _say("Starting the API, the relay and a worker ...")
        roles = [
            Role("api", self._data_dir, self.env, self._port, name="api"),
            Role("relay", self._data_dir, self.env, kept_port(self._data_dir, "relay"), name="relay"),
            Role("worker", self._data_dir, self.env, kept_port(self._data_dir, "worker"), name="worker"),
        ]
        for role in roles:
            self._on_exit.callback(role.stop, self._settings.drain_seconds + HAND_BACK_SECONDS)
            self.restarts[role] = role.start
            role.start()
        for role in roles:
            role.wait_ready()

    def _start(self, title: str, part: Postgres | Kafka | LocalModel, process: Process) -> None:
        _say(f"Starting {title} ...")
        self._on_exit.callback(part.stop)
        self.restarts[process] = part.start
        part.start()


def _warn_of_revoked_key(env: dict[str, str], data_dir: Path) -> None:
    headers = {"Authorization": f"Bearer {env['LLMSPOOL_API_KEY']}"}
    with suppress(httpx.HTTPError):
        if httpx.get(f"{env['LLMSPOOL_URL']}/tasks?limit=1", headers=headers, trust_env=False).status_code == 401:
            _say(
                "\nWarning: this API key was revoked or replaced earlier, and is refused. Give LLMSPOOL_API_KEY "
                f"a new value, or leave it unset and delete {data_dir / 'secrets' / 'api-key'} if it exists."
            )


@contextmanager
def _locked(data_dir: Path) -> Iterator[None]:
    with (data_dir / "up.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StackError(
                f"`llmspool up` is already running on {data_dir}. Stop it, or choose another --data-dir."
            ) from None
        yield


def _interrupt_on_signals() -> None:
    stopping = False

    def interrupt(number: int, _frame: FrameType | None) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            _say("\nStopping. Running calls get time to finish; Ctrl-C again cuts that short.")
        elif number != signal.SIGINT:
            return  # make and shells pass on a signal that we also got directly
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, interrupt)


def _say(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not upset the shutdown
        print(message, file=sys.stderr, flush=True)
