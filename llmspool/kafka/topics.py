"""The names of topics and groups."""

from typing import NamedTuple

from llmspool.settings import Settings

DEFAULT_LANE = "default"
WEBHOOKS = "webhooks"


class Queue(NamedTuple):
    """A (lane, model) pair, or the webhooks. Each has its own topics, so that pausing one holds no other."""

    name: str
    topic: str
    retry_topic: str


def task_queue_name(lane: str, model: str) -> str:
    return f"{lane}.{model}"


class Topics:
    def __init__(self, settings: Settings) -> None:
        prefix = settings.topic_prefix
        self._jobs = settings.jobs_topic or f"{prefix}.jobs"
        self._special = {WEBHOOKS: settings.webhooks_topic or f"{prefix}.webhooks"}
        if settings.default_model:
            self._special[task_queue_name(DEFAULT_LANE, settings.default_model)] = self._jobs
        self.dead_letters = settings.dead_letter_topic or f"{self._jobs}.dlq"
        self.worker_group = settings.worker_group or f"{prefix}.workers"
        self.task_queues = [self.queue(task_queue_name(DEFAULT_LANE, model)) for model in settings.models] or [
            Queue("", self._jobs, f"{self._jobs}.retry")
        ]
        self.webhook_queue = self.queue(WEBHOOKS)

    def queue(self, name: str) -> Queue:
        topic = self._special.get(name) or f"{self._jobs}.{name}"
        return Queue(name, topic, f"{topic}.retry")

    @property
    def consumed(self) -> list[str]:
        queues = [*self.task_queues, self.webhook_queue]
        return [topic for queue in queues for topic in (queue.topic, queue.retry_topic)]

    @property
    def all(self) -> list[str]:
        return [*self.consumed, self.dead_letters]
