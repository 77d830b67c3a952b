"""Each cause is staged for the length of its block, and the diagnosis is told nothing of it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from cli.drill.cause_stage import Stage
from cli.stack.ports import HOST, free_port
from llmspool.kafka.clients import new_consumer


class Cause(NamedTuple):
    staged: Callable[[Stage], AbstractContextManager[None]]
    expected: str | None  # None: nothing may be found.
    model: str | None = None


@contextmanager
def _repeating(step: Callable[[], object], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            step()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def healthy(stage: Stage) -> Iterator[None]:
    """Steady traffic with webhooks, beside long calls and tasks that wait by their own choice."""
    hook, tomorrow = stage.scripted.webhook_url("healthy"), datetime.now(UTC) + timedelta(1)
    with _repeating(partial(stage.submit, 10, webhook_url=hook, params={"script": [{"delay": 0.05}]}), 0.2):
        stage.submit(50, not_before=tomorrow.isoformat())
        stage.submit(20, ordering_key="one", params={"script": [{"delay": 60}]})
        yield


@contextmanager
def relay_frozen(stage: Stage) -> Iterator[None]:
    stage.roles["relay"].send_signal(signal.SIGSTOP)
    stage.submit(20)
    yield
    stage.roles["relay"].send_signal(signal.SIGCONT)


@contextmanager
def worker_killed(stage: Stage) -> Iterator[None]:
    stage.roles["worker"].kill()
    stage.submit(20)
    yield
    stage.roles["worker"].start()
    stage.roles["worker"].wait_ready()


@contextmanager
def kafka_killed(stage: Stage) -> Iterator[None]:
    stage.kafka.brokers[0].kill()
    stage.submit(20)
    yield
    stage.kafka.start()


@contextmanager
def postgres_killed(stage: Stage) -> Iterator[None]:
    stage.postgres.kill()
    yield
    stage.postgres.start()


def _provider(model: str, tasks: int, **rule: Any) -> Callable[[Stage], AbstractContextManager[None]]:
    @contextmanager
    def staged(stage: Stage) -> Iterator[None]:
        stage.scripted.set_rule(model, **rule)
        stage.submit(tasks, model)
        yield
        stage.scripted.set_rule(model)
        stage.admin.post(f"/admin/models/{model}/resume").raise_for_status()

    return staged


@contextmanager
def model_slow(stage: Stage) -> Iterator[None]:
    stage.complete(40, "slow")
    with _provider("slow", 200, step={"delay": 8})(stage):
        yield


@contextmanager
def model_paused(stage: Stage) -> Iterator[None]:
    stage.admin.post("/admin/models/default/pause").raise_for_status()
    with _provider("default", 20)(stage):
        yield


@contextmanager
def partition_taken(stage: Stage) -> Iterator[None]:
    """Another program joins the workers' group, and drops the messages of the partition that it is given."""
    with closing(new_consumer(stage.spool.settings, stage.spool.topics.worker_group)) as stranger:
        assigned = threading.Event()
        stranger.subscribe([stage.spool.topics.task_queues[0].topic], on_assign=lambda *_: assigned.set())
        with _repeating(partial(stranger.poll, 0.1), 0):
            stage.roles["worker"].wait_until(assigned.is_set)
            stage.submit(40)
            yield


@contextmanager
def receiver_down(stage: Stage) -> Iterator[None]:
    stage.submit(10, webhook_url=f"http://{HOST}:{free_port()}/hooks")
    yield


@contextmanager
def requests_rejected(stage: Stage) -> Iterator[None]:
    stage.submit(5, params={"script": [{"status": 400}]})
    yield


@contextmanager
def topic_missing(stage: Stage) -> Iterator[None]:
    stage.admin.patch("/admin/tenants/default", json={"callback_topics": ["nowhere"]}).raise_for_status()
    stage.submit(5, callback_topic="nowhere")
    yield


_NO_CREDIT = {"status": 429, "json": {"error": {"type": "insufficient_quota", "code": "insufficient_quota"}}}

CAUSES = {
    "healthy": Cause(healthy, None),
    "relay-down": Cause(relay_frozen, "relay_down"),
    "model-slow": Cause(model_slow, "model_slow", "slow"),
    "throttled": Cause(_provider("throttled", 100, requests_per_minute=120), "rate_limit", "throttled"),
    "bad-key": Cause(_provider("default", 20, step={"status": 401}), "provider_auth", "default"),
    "empty-account": Cause(_provider("default", 20, step=_NO_CREDIT), "provider_quota", "default"),
    "provider-down": Cause(_provider("default", 20, step={"status": 503}), "provider_outage", "default"),
    "paused": Cause(model_paused, "paused", "default"),
    "slots-full": Cause(_provider("busy", 500, step={"delay": 1}), "capacity", "busy"),
    "partition-stuck": Cause(partition_taken, "partition_stuck"),
    "receiver-down": Cause(receiver_down, "receiver_down"),
    "dead-letters": Cause(requests_rejected, "dead_letters"),
    "topic-missing": Cause(topic_missing, "outbox_refused"),
    "no-workers": Cause(worker_killed, "no_workers"),
    "kafka-down": Cause(kafka_killed, "kafka_down"),
    "postgres-down": Cause(postgres_killed, "postgres_down"),
}
