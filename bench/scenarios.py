"""Each scenario returns its figures by name."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import orjson
import psycopg

from bench.latency import idle_milliseconds
from bench.load import encode, send_all
from bench.rig import Rig, peak_megabytes, prompts, wait_until_done
from cli.stack.throwaway import Throwaway

Figures = dict[str, float]
JOB_TASKS = 30_000
SLOTS = 2000


def singles(spool: Throwaway, tasks: list[dict[str, Any]]) -> list[bytes]:
    return [encode("POST", "/tasks", spool.api_key, orjson.dumps(task)) for task in tasks]


def bulks(spool: Throwaway, tasks: list[dict[str, Any]], size: int = 500) -> list[bytes]:
    bodies = (orjson.dumps({"tasks": tasks[start : start + size]}) for start in range(0, len(tasks), size))
    return [encode("POST", "/tasks/bulk", spool.api_key, body) for body in bodies]


def _disk_bytes(spool: Throwaway) -> dict[str, int]:
    [(stored, logged)] = spool.sql("SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'")
    return {"stored": stored, "of WAL": int(logged)}


def run(rig: Rig, spool: Throwaway, requests: list[bytes], connections: int, last: str = "tasks") -> Figures:
    """From the first POST to the last stored outcome, after one task has warmed the path."""
    spool.client().post("/tasks", json={"prompt": "warm up"}, headers={"prefer": "wait=60"}).raise_for_status()
    disk_before, cpu_before, started = _disk_bytes(spool), rig.cpu_seconds(spool), time.time()
    send_all(spool.running("api")[0].port, iter(requests), connections)
    ended = max(wait_until_done(spool, table) for table in dict.fromkeys(("tasks", last)))
    cpu = rig.cpu_seconds(spool)
    count = spool.sql("SELECT count(*) - 1 FROM task_results")[0][0]
    figures = {"seconds": ended - started, "tasks/s": count / (ended - started)}
    figures |= {f"µs {name}": (cpu[name] - cpu_before[name]) / count * 1e6 for name in cpu}
    figures |= {f"bytes {name}": (used - disk_before[name]) / count for name, used in _disk_bytes(spool).items()}
    return figures | {"worker MB": peak_megabytes(spool.running("worker")[0].pid)}


def slow_model(rig: Rig) -> Figures:
    """10,000 tasks, a 1 s model, 1,000 calls at once, one worker, one partition. Target: under 15 s."""
    with rig.deployment(concurrency=1000, topic_partitions=1) as spool:
        tasks = [{"prompt": prompt, "params": {"script": [{"delay": 1}]}} for prompt in prompts(10_000)]
        return run(rig, spool, singles(spool, tasks), 64)


def single_posts(rig: Rig) -> Figures:
    """30,000 single POSTs of 900 bytes over 64 connections, and a model that answers at once."""
    with rig.deployment(concurrency=SLOTS) as spool:
        return run(rig, spool, singles(spool, [{"prompt": prompt} for prompt in prompts(JOB_TASKS)]), 64)


def keyed_posts(rig: Rig) -> Figures:
    """As single_posts, each with an idempotency key."""
    with rig.deployment(concurrency=SLOTS) as spool:
        tasks = [{"prompt": prompt, "idempotency_key": prompt[:8]} for prompt in prompts(JOB_TASKS)]
        return run(rig, spool, singles(spool, tasks), 64)


def bulk_posts(rig: Rig) -> Figures:
    """As single_posts, 500 to a request over 2 connections."""
    with rig.deployment(concurrency=SLOTS) as spool:
        return run(rig, spool, bulks(spool, [{"prompt": prompt} for prompt in prompts(JOB_TASKS)]), 2)


def webhooks(rig: Rig) -> Figures:
    """As bulk_posts with 20,000 tasks, until one receiver has had a webhook for each."""
    with rig.deployment(concurrency=SLOTS) as spool:
        tasks = [{"prompt": prompt, "webhook_url": rig.model.webhook_url("bench")} for prompt in prompts(20_000)]
        return run(rig, spool, bulks(spool, tasks), 2, last="deliveries")


def idle(rig: Rig) -> Figures:
    """Tasks one at a time: until the answer is stored, and until a waiting client has it. Then 20 s of nothing."""
    with rig.deployment() as spool, psycopg.connect(spool.database_url, autocommit=True) as connection:
        client = spool.client()

        def round_trips() -> Iterator[float]:
            for prompt in prompts(100):
                time.sleep(0.05)
                started = time.perf_counter()
                answer = client.post("/tasks", json={"prompt": prompt}, headers={"prefer": "wait=60"})
                yield (time.perf_counter() - started) * 1000
                if answer.json()["status"] != "succeeded":
                    raise RuntimeError("A task did not succeed.")

        waited = sorted(round_trips())
        stored = idle_milliseconds(
            spool.running("api")[0].port,
            spool.api_key,
            lambda: connection.execute("SELECT count(*) FROM llmspool.task_results").fetchone()[0],
        )
        before = rig.cpu_seconds(spool)
        time.sleep(20)
        resting = {name: (used - before[name]) * 5 for name, used in rig.cpu_seconds(spool).items()}
        del resting["load"], resting["model"]
        figures = {"idle median ms": statistics.median(stored), "waiting median ms": statistics.median(waited)}
        return figures | {"% of a core at rest": sum(resting.values())} | {f"% {k}": v for k, v in resting.items()}


SCENARIOS = {each.__name__: each for each in (slow_model, single_posts, keyed_posts, bulk_posts, webhooks, idle)}
