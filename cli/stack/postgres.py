"""A private PostgreSQL server."""

import os
import secrets
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from cli.stack import unprivileged
from cli.stack.installs import conda_prefix
from cli.stack.ports import HOST, kept_port
from cli.stack.private_files import kept_secret
from cli.stack.process import Process

VERSION = 18
USER = DATABASE = "llmspool"
SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": "300",
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "fsync": "on",
    "timezone": "UTC",
}


class _Server(Process):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    orphan_signal = signal.SIGQUIT  # reaches the backends too, which are in groups of their own


class Postgres:
    """Keeps its files in `data_dir/postgres`."""

    def __init__(self, data_dir: Path, port: int | None = None, **settings: str) -> None:
        self._settings = SETTINGS | settings
        self._data_dir = data_dir.absolute()
        self._cluster = self._data_dir / "postgres"
        self._password_path = self._data_dir / "secrets" / "postgres-password"
        self._password = kept_secret(self._password_path, secrets.token_hex(24))
        self.port = port or kept_port(self._data_dir, "postgres")
        self.process: Process = _Server("postgres", [], self._data_dir, cwd=self._data_dir)

    @property
    def url(self) -> str:
        return self._url_of(DATABASE)

    @property
    def pid(self) -> int:
        return self.process.pid

    def start(self) -> None:
        if self.process.running:
            return
        programs = conda_prefix(f"postgresql-{VERSION}", "PostgreSQL", f"postgresql {VERSION}.*") / "bin"
        if not self._cluster.exists():
            self._create_cluster(programs)
        self.process.command = [
            *unprivileged.command_prefix(),
            programs / "postgres",
            *("-D", self._cluster, "-p", str(self.port)),
            *(f"--{name}={value}" for name, value in self._settings.items()),
        ]
        self.process.end_leftover()
        self._release_zombies_lock()
        self.process.start()
        self.process.wait_until(self._has_database, timeout=300)  # replaying 2 GB of log can take minutes

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def _url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self._password}@{HOST}:{self.port}/{database}"

    def _create_cluster(self, programs: Path) -> None:
        draft = self._cluster.with_suffix(".new")  # so that an interrupted initdb is never taken for data
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        unprivileged.hand_over(draft)
        command: list[str | Path] = [
            *unprivileged.command_prefix(),
            programs / "initdb",
            f"--pgdata={draft}",
            f"--username={USER}",
            f"--pwfile={self._password_path}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
        ]
        Process("postgres", command, self._data_dir, cwd=self._data_dir).run()
        draft.rename(self._cluster)

    def _release_zombies_lock(self) -> None:
        """PostgreSQL takes a killed server for a live one until it is reaped, which in a container may be never."""
        lock = self._cluster / "postmaster.pid"
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, rest = lock.read_bytes().split(b"\n", 1)
            if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                # It knows its parent's pid to be stale. Deleting the file would skip its check for live backends.
                lock.write_bytes(b"%d\n%b" % (os.getpid(), rest))

    def _has_database(self) -> bool:
        try:
            with psycopg.connect(self._url_of("postgres"), autocommit=True, connect_timeout=5) as connection:
                if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [DATABASE]).rowcount:
                    connection.execute(f"CREATE DATABASE {DATABASE}")
        except psycopg.OperationalError:
            return False
        return True
