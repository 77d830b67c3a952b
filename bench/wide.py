"""The other features, and inputs unlike the usual job's."""

import time
from typing import Any

from bench.batches import batch_file
from bench.load import encode, send_all
from bench.pipelines import submit_topic, topic_to_topic
from bench.rig import Rig, prompts, seconds_for, wait_until_done
from bench.scenarios import SLOTS, Figures, bulks, run, singles
from cli.stack.throwaway import Throwaway

SCHEMA = {"type": "object", "properties": {"priority": {"enum": ["low", "high"]}}, "required": ["priority"]}
CHINESE = str.maketrans("etaoinshrdlucmfwypvbgk", "的一是不了人我在有他这中大来上国个到说们为子")


def _rate(rig: Rig, tasks: list[dict[str, Any]], *, bulk: bool = True, **settings: Any) -> float:
    with rig.deployment(concurrency=SLOTS, **settings) as spool:
        return run(rig, spool, (bulks if bulk else singles)(spool, tasks), 2 if bulk else 8)["tasks/s"]


def _ids(spool: Throwaway) -> list[str]:
    return [task_id for (task_id,) in spool.sql("SELECT id::text FROM tasks ORDER BY random()")]


def other_inputs(rig: Rig) -> Figures:
    """Tasks a second, end to end: 10,000 in bulk, or fewer large ones singly."""
    texts, answer = prompts(10_000), {"script": [{"content": '{"priority": "high"}'}]}
    limited = {"base_url": rig.model.base_url, "name": "limited", "concurrency": SLOTS, "requests_per_minute": 10**7}
    return {
        "a model with limits": _rate(rig, [{"prompt": each, "model": "a"} for each in texts], models={"a": limited}),
        "Chinese": _rate(rig, [{"prompt": each.translate(CHINESE)} for each in prompts(10_000, 360)]),
        "with a schema": _rate(rig, [{"prompt": each, "response_schema": SCHEMA, "params": answer} for each in texts]),
        "1,000 ordering keys": _rate(rig, [{"prompt": each, "ordering_key": each[5:8]} for each in texts]),
        "1,000 threads": _rate(rig, [{"prompt": each, "thread_id": each[5:8]} for each in texts]),
        "one ordering key": _rate(rig, [{"prompt": each, "ordering_key": "one"} for each in texts[:200]]),
        "100 KB prompts": _rate(rig, [{"prompt": each} for each in prompts(2000, 100_000)], bulk=False),
        "5 MB prompts": _rate(rig, [{"prompt": each} for each in prompts(60, 5_000_000)], bulk=False),
        "5 MB, content store": _rate(
            rig,
            [{"prompt": each} for each in prompts(60, 5_000_000)],
            bulk=False,
            content_store=str(rig.folder / "store"),
        ),
    }


def large_inputs(rig: Rig) -> Figures:
    """Tasks a second, end to end, by each way in: 2,000 prompts of 100 KB, and 60 of 3 MB."""
    figures = {}
    for name, count, size in ("100 KB", 2000, 100_000), ("3 MB", 60, 3_000_000):
        with rig.deployment(concurrency=SLOTS) as spool:
            requests = bulks(spool, [{"prompt": each} for each in prompts(count, size)], 6_000_000 // size)
            figures[f"{name}, bulk"] = run(rig, spool, requests, 2)["tasks/s"]
        for way in (batch_file, topic_to_topic):
            figures[f"{name}, {way.__name__}"] = way(rig, count, size)["tasks/s"]
    return figures | {"100 KB, submit_topic": submit_topic(rig, 2000, 100_000)["tasks/s"]}


def other_calls(rig: Rig) -> Figures:
    """With 5,000 tasks: clients waiting for all, one requeue of all, reads of their answers, and cancels."""
    with rig.deployment(concurrency=5000) as spool, spool.client() as client:
        port, key = spool.running("api")[0].port, spool.api_key

        def per_second(method: str, path: str, ids: list[str], connections: int = 64) -> float:
            requests = [encode(method, path.format(task_id), key) for task_id in ids]
            return len(ids) / seconds_for(lambda: send_all(port, iter(requests), connections))

        def submit(count: int, **fields: Any) -> list[str]:
            before = set(_ids(spool))
            send_all(port, iter(bulks(spool, [{"prompt": each, **fields} for each in prompts(count)])), 2)
            return list(set(_ids(spool)) - before)

        ids = submit(5000, params={"script": [{"delay": 5, "status": 400}, {}]})
        per_second("GET", "/tasks/{}?wait=60", ids, connections=5000)
        told_at = time.time()
        figures = {"ms to tell 5,000 waiting": (told_at - _last_end(spool)) * 1000}
        figures["requeues/s"] = 5000 / seconds_for(
            lambda: client.post("/dead-letters/requeue", json={}).raise_for_status()
        )
        wait_until_done(spool)
        figures["gets/s"] = per_second("GET", "/tasks/{}", ids)
        figures["ms to list 1,000"] = seconds_for(lambda: client.get("/tasks?limit=1000").raise_for_status()) * 1000
        large = submit(500, params={"script": [{"size": 100_000}]})
        wait_until_done(spool)
        figures["gets/s of 100 KB"] = per_second("GET", "/tasks/{}", large)

        running = submit(5000, params={"script": [{"delay": 600}]})
        spool.running("worker")[0].wait_until(
            lambda: not spool.sql("SELECT FROM tasks WHERE status = 'queued' LIMIT 1")
        )
        figures["cancels/s, running"] = per_second("POST", "/tasks/{}/cancel", running)
        later = {"not_before": "2100-01-01T00:00:00Z"}
        figures["cancels/s, of one key"] = per_second(
            "POST", "/tasks/{}/cancel", submit(5000, ordering_key="k", **later)
        )
        return figures | {"cancels/s, of 50,000": per_second("POST", "/tasks/{}/cancel", submit(50_000, **later))}


def _last_end(spool: Throwaway) -> float:
    return spool.sql("SELECT max(finished_at) FROM tasks")[0][0].timestamp()


def slow_receiver(rig: Rig) -> Figures:
    """2,000 webhooks to a receiver that takes 0.2 s. With 32 at once, 160 a second is the most."""
    with rig.deployment(concurrency=SLOTS) as spool:
        url = rig.model.webhook_url("slow", {"delay": 0.2})
        tasks = [{"prompt": prompt, "webhook_url": url} for prompt in prompts(2000)]
        return {"webhooks/s": run(rig, spool, bulks(spool, tasks), 2, last="deliveries")["tasks/s"]}


def both_receivers(rig: Rig) -> Figures:
    """As webhooks, while 5,000 more wait for another receiver, which takes 5 s for each."""
    with rig.deployment(concurrency=SLOTS) as spool:
        port, fast = spool.running("api")[0].port, rig.model.webhook_url("fast")
        slow = rig.model.webhook_url("stuck", {"delay": 5}).replace("127.0.0.1", "localhost")
        send_all(port, iter(bulks(spool, [{"prompt": each, "webhook_url": slow} for each in prompts(5000)])), 2)
        wait_until_done(spool)
        requests = bulks(spool, [{"prompt": each, "webhook_url": fast} for each in prompts(20_000)])
        started = time.time()
        send_all(port, iter(requests), 2)
        wait_until_done(spool)
        while spool.sql("SELECT FROM deliveries WHERE status <> 'succeeded' AND url = %s LIMIT 1", fast):
            if time.time() > started + 300:
                raise TimeoutError("The webhooks did not all arrive.")
            time.sleep(0.25)
        [(last,)] = spool.sql("SELECT max(finished_at) FROM deliveries WHERE url = %s", fast)
        return {"tasks/s": 20_000 / (last.timestamp() - started)}


SCENARIOS = {each.__name__: each for each in (other_inputs, large_inputs, other_calls, slow_receiver, both_receivers)}
