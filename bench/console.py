"""The requests behind the console's pages, with many tasks stored."""

import asyncio
import contextlib
import os
import statistics
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from bench.rig import Rig, seconds_for
from bench.scenarios import Figures
from cli.stack.throwaway import Throwaway
from llmspool.db.database import Database
from llmspool.overview.history import add_calls, thin_history

TASKS = int(os.environ.get("CONSOLE_TASKS", 2_000_000))
TENANTS = ("default", "support", "search", "research", "marketing")
CHUNK = 100_000
TRIES = 5

# Over a week, ending now. The newest sixth is a backlog; of the rest, one in 17 is a dead letter. One model is rare.
_STORE = """
    WITH numbered AS (
        SELECT n, tenants, now() - (1 - n / total) * interval '7 days' AS at, n > total * 5 / 6 AS queued
        FROM (SELECT %s::float8, %s::text[]) AS store (total, tenants), generate_series(%s::int, %s::int) AS n
    ), given AS MATERIALIZED (
        SELECT n, at, (
                lpad(to_hex((date_part('epoch', at) * 1000)::bigint), 12, '0') || '7' || left(md5(n::text), 19)
            )::uuid AS id,
            tenants[1 + floor(power(n %% 101 / 101.0, 2) * 5)] AS tenant,
            CASE WHEN n %% 50021 = 0 THEN 'rare' WHEN n %% 3 = 0 AND NOT queued THEN 'small'
                ELSE 'default' END AS model,
            CASE WHEN queued THEN 'queued' WHEN n %% 17 = 0 THEN 'failed' WHEN n %% 997 = 0 THEN 'cancelled'
                ELSE 'succeeded' END AS status,
            (ARRAY['timeout', 'timeout', 'provider_error', 'context_length', 'invalid_output'])[1 + n %% 5] AS error,
            CASE WHEN queued THEN 0 WHEN n %% 17 = 0 THEN 3 WHEN n %% 23 = 0 THEN 2 ELSE 1 END AS calls,
            repeat(md5(n::text) || ' ', 12) AS words
        FROM numbered
    ), stored AS (
        INSERT INTO tasks (
            id, created_at, due_at, started_at, finished_at, attempts, dispatch, size, tenant, status, lane, model,
            input_estimate, external_id, error_type, error_message, ordering_key, position, in_thread
        )
        SELECT id, at, at, CASE WHEN calls > 0 THEN at + interval '1 s' END,
            CASE WHEN calls > 0 THEN at + interval '9 s' END, calls, greatest(calls, 1), 450, tenant, status, 'default',
            model, 110, CASE WHEN n %% 2 = 0 THEN 'order-' || n END, CASE WHEN status = 'failed' THEN error END,
            CASE WHEN status = 'failed' THEN 'HTTP 500: The server had an error while processing request ' || n END,
            CASE WHEN n %% 7 = 0 AND calls > 0 THEN 'key-' || n %% 700 END, n, n %% 14 = 0
        FROM given
    ), requests AS (
        INSERT INTO task_requests (task_id, metadata, body)
        SELECT id, '{}', ('{"messages":[{"role":"user","content":"' || words || '"}]}')::bytea FROM given
    ), results AS (
        INSERT INTO task_results (task_id, result, response)
        SELECT id, ('{"text":"' || words || '"}')::bytea, words::bytea FROM given WHERE status = 'succeeded'
    ), counted AS (
        INSERT INTO unfinished_counts AS so_far SELECT tenant, 0, count(*) FROM given WHERE calls = 0 GROUP BY 1
        ON CONFLICT (tenant, backend) DO UPDATE SET count = so_far.count + excluded.count
    ), calls AS (
        INSERT INTO attempts
            (job_id, dispatch, run, number, started_at, finished_at, outcome, worker, tenant, model, cost)
        SELECT id, call, 1, call, at + call * interval '2 s', at + call * interval '3 s',
            CASE WHEN call = calls AND status = 'succeeded' THEN 'succeeded' ELSE 'failed' END,
            'bench:1', tenant, model, 1e-4
        FROM given, generate_series(1, calls) AS call RETURNING *, 1 AS sign
    )
""" + add_calls("calls")
_SAMPLES = """
    INSERT INTO backlog_samples SELECT at, 5000, (SELECT jsonb_object_agg(name, 1000) FROM tenants)
    FROM generate_series(date_trunc('minute', now() - interval '7 days'), now(), interval '10 s') AS at
    ON CONFLICT DO NOTHING
"""


def store_tasks(spool: Throwaway, total: int, *, with_backlog: bool = True) -> None:
    with spool.client(spool.admin_key) as admin:
        for name in TENANTS[1:]:
            admin.post("/admin/tenants", json={"name": name}).raise_for_status()
    for first in range(1, total + 1, CHUNK):
        spool.sql(_STORE, total if with_backlog else total * 1.21, list(TENANTS), first, min(first + CHUNK - 1, total))
    spool.sql(_SAMPLES)


async def _thin(spool: Throwaway) -> None:
    async with contextlib.aclosing(Database(spool.settings)) as db:
        while await thin_history(db):
            pass


def _pages(spool: Throwaway, admin: bool) -> Iterator[tuple[str, list[str]]]:
    """Each page with the requests that it makes. Of a page's variants, the slowest counts."""
    [(task,)] = spool.sql("SELECT id FROM tasks WHERE status = 'failed' AND tenant = 'default' ORDER BY id LIMIT 1")
    long_ago = f"{datetime.now(UTC) - timedelta(days=5):%FT%TZ}"
    searches = (
        *("", "status=queued", "status=running", "status=cancelled", "tenant=marketing", "external_id=order-1000"),
        *("model=rare", "model=small", "model=default", "model=unused", "model=rare&status=queued"),
        *(f"created_before={long_ago}", f"created_before={long_ago}&model=rare", f"cursor={task}"),
        *(f"created_after={long_ago}", "ordering_key=key-7", "thread_id=key-14"),
    )
    yield from (("overview", [f"overview?window={seconds}"]) for seconds in (900, 3600, 86_400, 604_800))
    yield from (("tasks", [f"tasks?{search}"]) for search in searches)
    yield "task", [f"api/tasks/{task}{part}" for part in ("", "/attempts", "/webhooks", "/request")]
    yield "causes", ["dead-letters/causes"]
    for model in ("default", "rare"):
        yield "dead letters", [f"dead-letters?error_type=timeout&tenant=default&model={model}"]
    yield "batches", ["api/v1/batches"]
    yield "try a prompt", ["session"]
    if admin:
        yield "pipelines", ["api/admin/pipelines"]
        yield "diagnosis", ["api/admin/diagnosis?reading=false"]


def _milliseconds(browser: httpx.Client, paths: list[str]) -> float:
    return seconds_for(lambda: [browser.get(f"/console/{path}").raise_for_status() for path in paths]) * 1000


def time_pages(spool: Throwaway) -> Figures:
    figures: Figures = {}
    for who, key in (("admin", spool.admin_key), ("tenant", spool.api_key)):
        with spool.client(key) as browser:
            browser.headers["x-console-proof"] = browser.post("/console/session").json()["proof"]
            del browser.headers["authorization"]
            for page, paths in _pages(spool, who == "admin"):
                took = statistics.median(_milliseconds(browser, paths) for _ in range(TRIES))
                figures[f"{page}, {who} ms"] = max(took, figures.get(f"{page}, {who} ms", 0))
    return figures


def console_pages(rig: Rig) -> Figures:
    """2 million tasks, a sixth of them queued and 5% dead letters. Each page's requests in turn. Target: 300 ms."""
    model: dict[str, Any] = {"base_url": rig.model.base_url, "input_price": 1, "output_price": 2}
    with rig.deployment(models={name: model | {"name": name} for name in ("small", "rare", "unused")}) as spool:
        spool.running("relay")[0].stop()  # It would dispatch the backlog, which would then drain.
        store_tasks(spool, TASKS)
        asyncio.run(_thin(spool))
        spool.sql("VACUUM ANALYZE")  # As autovacuum would have, over a week.
        return time_pages(spool)


SCENARIOS = {console_pages.__name__: console_pages}
