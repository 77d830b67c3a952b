"""The programs under measurement, and the clocks on them."""

import contextlib
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import psycopg

from cli.scripted.process import Scripted
from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from cli.stack.throwaway import KINDS, Throwaway

_LETTERS = "etaoinshrdlucmfwypvbgk    "


def prompts(count: int, size: int = 900) -> list[str]:
    """Each is different, and no easier to compress than prose."""
    text = "".join(random.Random(0).choices(_LETTERS, k=size + 100_000))
    return [f"{number:08} {text[number % 100_000 :][: size - 9]}" for number in range(count)]


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.postgres = Postgres(folder, track_commit_timestamp="on")
        self.kafka, self.model = Kafka(folder), Scripted(folder)

    @contextlib.contextmanager
    def deployment(self, **settings: Any) -> Iterator[Throwaway]:
        with contextlib.closing(Throwaway(self.folder, self.postgres, self.kafka, self.model, **settings)) as spool:
            spool.migrate()
            spool.start(*KINDS)
            yield spool
        self.model.forget()
        with psycopg.connect(self.postgres.url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {spool.name} WITH (FORCE)")

    def cpu_seconds(self, spool: Throwaway) -> dict[str, float]:
        pids = {kind: [role.pid for role in spool.running(kind)] for kind in KINDS}
        pids |= {"postgresql": [self.postgres.pid], "kafka": [self.kafka.brokers[0].pid]}
        return self.cpu_of(pids)

    def cpu_of(self, pids: dict[str, list[int]]) -> dict[str, float]:
        used = {name: sum(map(_cpu_of_tree, group)) for name, group in (pids | {"model": [self.model.pid]}).items()}
        return used | {"load": sum(os.times()[:2])}


def _cpu_of_tree(pid: int) -> float:
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def seconds_for(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def peak_megabytes(pid: int) -> float:
    [line] = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) / 1024


def wait_until_done(spool: Throwaway, table: str = "tasks", seconds: float = 600) -> float:
    """Returns when the last job ended, by the database's clock, so the polling adds nothing to a figure."""
    deadline = time.monotonic() + seconds
    with psycopg.connect(spool.database_url, autocommit=True) as connection:
        connection.execute("SET enable_seqscan = off")
        unfinished = f"SELECT FROM llmspool.{table} WHERE status IN ('queued', 'running') LIMIT 1"
        while connection.execute(unfinished).rowcount:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The {table} did not end within {seconds} s.")
            time.sleep(0.1)
    [(last, others)] = spool.sql(f"SELECT max(finished_at), count(*) FILTER (WHERE status <> 'succeeded') FROM {table}")
    if others:
        raise RuntimeError(f"{others} {table} did not succeed.")
    return last.timestamp()


@contextlib.contextmanager
def running_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="llmspool-bench-") as folder, contextlib.ExitStack() as parts:
        rig = Rig(Path(folder))
        for part in (rig.postgres, rig.kafka, rig.model):
            parts.callback(part.stop)
            part.start()
        yield rig
