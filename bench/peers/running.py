"""Starts a peer with an empty store."""

import contextlib
import secrets
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import psycopg

from bench.rig import Rig
from cli.stack.installs import conda_prefix
from cli.stack.ports import HOST, answers_ok, free_port, is_listening
from cli.stack.process import Process

PYTHON = (sys.executable, "-m")
WORKERS = {
    "taskiq": "taskiq worker bench.peers.on_taskiq:broker --workers 1 --max-async-tasks 2000 --log-level WARNING",
    "pgqueuer": "bench.peers.on_pgqueuer",
    "celery": "celery --app bench.peers.on_celery:celery worker --pool gevent --concurrency 500 --loglevel WARNING",
}


class Peer(NamedTuple):
    port: int
    worker: Process
    answers_stored: Callable[[], int]
    pids: dict[str, list[int]]


class _Store(NamedTuple):
    url: str
    pid: int
    answers_stored: Callable[[], int]


@contextlib.contextmanager
def _redis(rig: Rig) -> Iterator[_Store]:
    import redis

    port = free_port()
    (folder := rig.folder / f"redis-{secrets.token_hex(4)}").mkdir()
    program = conda_prefix("redis", "Redis", "redis-server") / "bin/redis-server"
    options = f"--bind {HOST} --port {port} --appendonly yes --appendfsync always".split()
    server = Process("redis", [program, *options, "--save", ""], rig.folder, cwd=folder)
    try:
        server.start()
        server.wait_until(partial(is_listening, port))
        yield _Store(f"redis://{HOST}:{port}", server.pid, redis.Redis(HOST, port, db=1).dbsize)
    finally:
        server.kill()


@contextlib.contextmanager
def _postgres(rig: Rig) -> Iterator[_Store]:
    url = f"{rig.postgres.url.rpartition('/')[0]}/peer"
    with psycopg.connect(rig.postgres.url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE peer")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE TABLE answers (id bigint PRIMARY KEY, answer bytea)")
            yield _Store(
                url, rig.postgres.pid, lambda: connection.execute("SELECT count(*) FROM answers").fetchone()[0]
            )
        admin.execute("DROP DATABASE peer WITH (FORCE)")


@contextlib.contextmanager
def running_peer(rig: Rig, name: str, *, tuned: bool) -> Iterator[Peer]:
    with (_postgres if name == "pgqueuer" else _redis)(rig) as store, contextlib.ExitStack() as parts:
        port = free_port()
        env = {"MODEL_URL": f"{rig.model.base_url}/chat/completions", "STORE_URL": store.url, "TUNED": "1" * tuned}
        serve = f"uvicorn bench.peers.on_{name}:app --port {port} --no-access-log --timeout-keep-alive 75"
        api = Process(f"{name}-api", [*PYTHON, *serve.split()], rig.folder, env)
        worker = Process(f"{name}-worker", [*PYTHON, *WORKERS[name].split()], rig.folder, env)
        parts.callback(api.kill)
        parts.callback(worker.kill)
        api.start()
        api.wait_until(partial(answers_ok, port, "/docs"))
        worker.start()
        yield Peer(port, worker, store.answers_stored, {"api": [api.pid], "worker": [worker.pid], "store": [store.pid]})
    rig.model.forget()
