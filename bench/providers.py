"""Three workers against a provider that enforces limits, or fails."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.load import send_all
from bench.rig import Rig, prompts, wait_until_done
from bench.scenarios import Figures, bulks
from cli.scripted.server import USAGE
from cli.stack.throwaway import Throwaway

LIMIT = 6000  # Requests a minute.
LATENCY = {"delay": 0.2}


@contextmanager
def three_workers(rig: Rig, **model: Any) -> Iterator[Throwaway]:
    models = {"default": {"base_url": rig.model.base_url, "name": "limited", **model}}
    models["other"] = {"base_url": rig.model.base_url, "name": "other"}
    with rig.deployment(models=models, model_base_url=None) as spool:
        spool.start("worker", "worker")
        spool.until_workers_share()
        yield spool


def queue_up(spool: Throwaway, count: int, **fields: Any) -> None:
    tasks = [{"prompt": prompt, **fields} for prompt in prompts(count, 100)]
    send_all(spool.running("api")[0].port, iter(bulks(spool, tasks)), 2)


def dead_letters(spool: Throwaway) -> int:
    return spool.sql("SELECT count(*) FROM tasks WHERE status = 'failed'")[0][0]


def against_the_limit(rig: Rig, model: dict[str, Any], provider: dict[str, Any]) -> Figures:
    provider = {"requests_per_minute": LIMIT, "burst_seconds": 1} | provider
    with three_workers(rig, **model) as spool:
        rig.model.set_rule("limited", step=LATENCY, **provider)
        queue_up(spool, LIMIT)
        wait_until_done(spool)
        calls = rig.model.calls_to("limited")
        refused = sum(call["status"] == 429 for call in calls)
        # The provider starts with its burst in hand, so it would have allowed that much more.
        seconds, burst = calls[-1]["at"] - calls[0]["at"], provider["burst_seconds"]
        allowed = LIMIT / 60 * (math.ceil(seconds / burst) * burst if provider.get("fixed_window") else seconds + burst)
        return {
            "% of limit used": (len(calls) - refused) / allowed * 100,
            "% answered 429": refused / len(calls) * 100,
            "dead letters": dead_letters(spool),
        }


def limit_configured(rig: Rig) -> Figures:
    """6,000 tasks at 6,000 a minute. Target: 95% used, under 0.5% answered 429."""
    return against_the_limit(rig, {"requests_per_minute": LIMIT}, {})


def token_limit_configured(rig: Rig) -> Figures:
    """The same rate as a limit on tokens, with answers that use a twelfth of their cap. The same targets."""
    tokens = {"tokens_per_minute": LIMIT * USAGE["total_tokens"]}
    return against_the_limit(rig, tokens | {"max_tokens": 480}, tokens | {"requests_per_minute": None})


def limit_in_headers(rig: Rig) -> Figures:
    """The same limit, not configured but stated in headers. Target: 85% used, under 5% answered 429."""
    return against_the_limit(rig, {}, {"state_limits": True})


def limit_unknown(rig: Rig) -> Figures:
    """The same limit, known only from 429s. Target: 85% used, under 5% answered 429."""
    return against_the_limit(rig, {}, {})


def window_unknown(rig: Rig) -> Figures:
    """The same limit counted in fixed windows of ten seconds, known only from 429s. The same targets."""
    return against_the_limit(rig, {}, {"burst_seconds": 10, "fixed_window": True})


def outage(rig: Rig) -> Figures:
    """503 for ten minutes, at full load with 50,000 queued. Target: under 100 calls parked, full speed in 30 s."""
    with three_workers(rig) as spool:
        rig.model.set_rule("limited", step=LATENCY)
        queue_up(spool, 65_000)
        time.sleep(5)
        rig.model.set_rule("limited", step={"status": 503})
        began = time.time()
        time.sleep(600)
        [(parked_at, queued)] = spool.sql(
            "SELECT (state #> '{outage,since}')::float, (SELECT count(*) FROM tasks WHERE status = 'queued') "
            "FROM model_states WHERE name = 'default'"
        )
        rig.model.set_rule("limited", step=LATENCY)
        ended = time.time()
        wait_until_done(spool)
        times = [call["at"] for call in rig.model.calls_to("limited")]
        before = sum(began - 3 < at <= began for at in times) / 3
        after = _per_second([at for at in times if at > ended], ended)
        return {
            "queued": queued,
            "calls/s before": before,
            "calls before parking": sum(began < at <= parked_at for at in times),
            "calls once parked": sum(parked_at < at <= ended for at in times),
            "s to 90% of that speed": next((n + 1 for n, count in enumerate(after) if count >= 0.9 * before), math.inf),
            "attempts spent": spool.sql("SELECT sum(failures) FROM tasks")[0][0],
            "dead letters": dead_letters(spool),
        }


def _per_second(times: list[float], start: float) -> list[int]:
    counts = [0] * (int(times[-1] - start) + 1)
    for at in times:
        counts[int(at - start)] += 1
    return counts


def behind_a_backlog(rig: Rig) -> Figures:
    """200,000 batch tasks at 2 a second; then 20 for another model and 20 in the default lane, one at a time."""
    with three_workers(rig, requests_per_minute=120) as spool:
        queue_up(spool, 200_000, lane="batch")
        while spool.sql("SELECT FROM outbox LIMIT 1"):
            time.sleep(0.5)
        time.sleep(5)
        client, starts, overtaken = spool.client(), [], []
        for number in range(40):
            time.sleep(0.37)
            prompt, model = f"probe {number}.", "other" if number % 2 else "default"
            sent = time.time()
            client.post("/tasks", json={"prompt": prompt, "model": model}, headers={"prefer": "wait=60"})
            [call] = rig.model.calls(prompt)
            if model == "other":
                starts.append((call["at"] - sent) * 1000)
            else:  # A slot that came free while the task was still on its way to a worker could not be its own.
                ahead = [each for each in rig.model.calls_to("limited") if sent + 0.1 < each["at"] < call["at"]]
                overtaken.append(len(ahead))
        return {
            "other model, median ms": statistics.median(starts),
            "other model, worst ms": max(starts),
            "batch calls ahead, worst": max(overtaken),
        }


SCENARIOS = {
    each.__name__: each
    for each in (
        limit_configured,
        token_limit_configured,
        limit_in_headers,
        limit_unknown,
        window_unknown,
        outage,
        behind_a_backlog,
    )
}
