"""Many calls at once, latency under load, and full tables."""

import itertools
import time
from collections.abc import Iterator

import orjson
import psutil

from bench.console import store_tasks
from bench.load import encode, send_all
from bench.rig import Rig, prompts, wait_until_done
from bench.scenarios import JOB_TASKS, SLOTS, Figures, bulks, run, single_posts, singles
from cli.stack.throwaway import KINDS, Throwaway

STORED, BACKLOG = 2_000_000, 500_000
SOAK_MINUTES = 15


def many_slow_calls(rig: Rig) -> Figures:
    """50,000 tasks, a 2 s model, 5,000 calls at once in one worker. Target: 2,250 a second, under 500 MB."""
    with rig.deployment(concurrency=5000) as spool:
        tasks = [{"prompt": prompt, "params": {"script": [{"delay": 2}]}} for prompt in prompts(50_000)]
        figures = run(rig, spool, bulks(spool, tasks), 2)
        # From the end of the first round of calls to that of the last but one.
        [(first,), (last,)] = [
            spool.sql("SELECT finished_at FROM tasks ORDER BY 1 OFFSET %s LIMIT 1", number)[0]
            for number in (5000, 45_000)
        ]
        return figures | {"steady tasks/s": 40_000 / (last - first).total_seconds()}


def half_load(rig: Rig) -> Figures:
    """15 s of single POSTs at half the rate of single_posts: from when each was due to its answer's commit."""
    rate = single_posts(rig)["tasks/s"] / 2
    with rig.deployment(concurrency=SLOTS) as spool:
        run(rig, spool, singles(spool, [{"prompt": prompt} for prompt in prompts(2000)]), 64)
        texts, started = prompts(int(rate * 15)), time.time() + 0.1

        def paced() -> Iterator[bytes]:
            for number, prompt in enumerate(texts):
                due = started + number / rate
                time.sleep(max(due - time.time(), 0))
                yield encode("POST", "/tasks", spool.api_key, orjson.dumps({"prompt": prompt, "metadata": {"at": due}}))

        send_all(spool.running("api")[0].port, paced(), 64)
        wait_until_done(spool)
        [((median, p99),)] = spool.sql(
            """
            SELECT percentile_cont(ARRAY[0.5, 0.99]) WITHIN GROUP (
                ORDER BY date_part('epoch', pg_xact_commit_timestamp(task_results.xmin))
                    - (convert_from(metadata, 'UTF8')::json ->> 'at')::float8
            )
            FROM task_results JOIN task_requests USING (task_id)
            """
        )
        return {"tasks/s sent": rate, "median ms": median * 1000, "p99 ms": p99 * 1000}


def _unfinished(spool: Throwaway) -> int:
    return int(spool.sql("SELECT coalesce(sum(count), 0) FROM unfinished_counts")[0][0])


def _rate_in_and_out(spool: Throwaway, requests: list[bytes]) -> float:
    """Until the tasks are accepted, and as many have ended."""
    before, started = _unfinished(spool), time.monotonic()
    send_all(spool.running("api")[0].port, iter(requests), 64)
    spool.running("worker")[0].wait_until(lambda: _unfinished(spool) <= before, timeout=600)
    return len(requests) / (time.monotonic() - started)


def _check_none_failed(spool: Throwaway, since: float) -> None:
    if spool.sql("SELECT FROM tasks WHERE status = 'failed' AND finished_at > to_timestamp(%s) LIMIT 1", since):
        raise RuntimeError("A task failed.")


def _megabytes(spool: Throwaway) -> float:
    return sum(psutil.Process(spool.running(kind)[0].pid).memory_info().rss for kind in KINDS) / 2**20


def full_tables(rig: Rig) -> Figures:
    """The job of single_posts, five times on empty tables, and as often with 2 million stored and 500,000 queued.

    Then that backlog drains. Target: 80%.
    """
    model = {"base_url": rig.model.base_url}
    models = {name: model | {"name": name} for name in ("small", "rare")}
    with rig.deployment(concurrency=SLOTS, models=models) as spool:
        tasks = [{"prompt": prompt} for prompt in prompts(JOB_TASKS)]
        requests = singles(spool, tasks)
        spool.client().post("/tasks", json=tasks[0], headers={"prefer": "wait=60"}).raise_for_status()
        empty, empty_megabytes = _rate_in_and_out(spool, requests * 5), _megabytes(spool)
        _check_none_failed(spool, 0)
        spool.running("worker")[0].stop()
        store_tasks(spool, STORED, with_backlog=False)
        since = time.time() + 10  # The newest that were made up end in the future.
        backlog = itertools.islice(itertools.cycle(bulks(spool, tasks)), BACKLOG // 500)
        send_all(spool.running("api")[0].port, backlog, 2)
        spool.sql("VACUUM ANALYZE")  # As autovacuum would have, over a week.
        [worker] = spool.start("worker")
        full, full_megabytes = _rate_in_and_out(spool, requests * 5), _megabytes(spool)
        left, started = _unfinished(spool), time.monotonic()
        worker.wait_until(lambda: not _unfinished(spool), timeout=600)
        draining = left / (time.monotonic() - started)
        _check_none_failed(spool, since)
        return {
            "empty tasks/s": empty,
            "full tasks/s": full,
            "%": full / empty * 100,
            "draining tasks/s": draining,
            "empty MB of the roles": empty_megabytes,
            "full MB of the roles": full_megabytes,
            "drained MB of the roles": _megabytes(spool),
        }


def soak(rig: Rig) -> Figures:
    """The job of single_posts for 15 minutes, with tasks kept for two. Target: 80% of the first rate."""
    with rig.deployment(concurrency=SLOTS, retention_days=2 / 1440) as spool:
        requests = singles(spool, [{"prompt": prompt} for prompt in prompts(JOB_TASKS)])
        rates, megabytes, ends_at = [], [], time.monotonic() + SOAK_MINUTES * 60
        while time.monotonic() < ends_at:
            rates.append(_rate_in_and_out(spool, requests))
            megabytes.append(_megabytes(spool))
            rig.model.forget()
        _check_none_failed(spool, 0)
        first, last = rates[:5], rates[len(rates) // 2 :]
        return {
            "first tasks/s": len(first) / sum(1 / each for each in first),
            "second half tasks/s": len(last) / sum(1 / each for each in last),
            "first MB of the roles": megabytes[4],
            "last MB of the roles": megabytes[-1],
            "tasks kept": spool.sql("SELECT count(*) FROM tasks")[0][0],
        }


SCENARIOS = {each.__name__: each for each in (many_slow_calls, half_load, full_tables, soak)}
