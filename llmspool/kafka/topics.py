"""The names of topics and groups."""

from typing import NamedTuple

from llmspool.pipelines.layout import check_layout, pipelines_of
from llmspool.settings import SettingError, Settings

DEFAULT_LANE = "default"
WEBHOOKS = "webhooks"


class Queue(NamedTuple):
    """A (lane, model) pair, or the webhooks. By default each has its own topics, so that pausing one holds no other."""

    name: str
    topic: str
    retry_topic: str


def task_queue_name(lane: str, model: str) -> str:
    return f"{lane}.{model}"


def lane_of(queue_name: str) -> str:
    return queue_name.partition(".")[0]


def model_of(queue_name: str) -> str:
    return queue_name.partition(".")[2]


class Topics:
    def __init__(self, settings: Settings) -> None:
        prefix = settings.topic_prefix
        self._jobs = settings.jobs_topic or f"{prefix}.jobs"
        self._shared = settings.shared_topic
        self.dead_letters = settings.dead_letter_topic or f"{self._jobs}.dlq"
        self.results = settings.results_topic or f"{prefix}.results"
        self.submit = settings.submit_topic or f"{prefix}.submit"
        self.worker_group = settings.worker_group or f"{prefix}.workers"
        self.task_queues = [
            self._task_queue(settings, lane, model) for lane in settings.lanes for model in settings.models
        ] or [self._queue("", self._jobs, settings.jobs_topic, settings.jobs_retry_topic)]
        self.webhook_queue = self._queue(
            WEBHOOKS, f"{prefix}.webhooks", settings.webhooks_topic, settings.webhooks_retry_topic
        )
        self.queues = [*self.task_queues, self.webhook_queue]
        self.by_name = {queue.name: queue for queue in self.queues}
        self.consumed = list(dict.fromkeys(topic for queue in self.queues for topic in queue[1:]))
        self.internal = {*self.consumed, self.dead_letters, self.submit}  # No result may be sent to these.
        self.pipelines = pipelines_of(settings, self.submit, self.results)
        self.outputs = list(dict.fromkeys(topic for each in self.pipelines.values() for topic in each.outputs))
        submit = [self.submit] if settings.submit_enabled else []
        self.findings = [settings.diagnosis_topic] if settings.diagnosis_topic else []
        self.all = list(dict.fromkeys([*self.consumed, self.dead_letters, *submit, *self.outputs, *self.findings]))
        # The pipelines' sources that others write and own.
        self.sources = list(dict.fromkeys(p.source for p in self.pipelines.values() if p.source not in self.all))
        required = {topic for each in self.pipelines.values() if not each.optional for topic in each.topics}
        self.optional = {self.submit, self.results} - required
        if self.dead_letters in self.consumed:  # Each dead letter would be read as unreadable, and cause another.
            raise SettingError(
                f"LLMSPOOL_DEAD_LETTER_TOPIC: workers read {self.dead_letters}; dead letters need a topic of their own"
            )
        if self.submit in (*self.consumed, self.dead_letters):
            raise SettingError(f"LLMSPOOL_SUBMIT_TOPIC: {self.submit} is in use; submissions need a topic of their own")
        check_layout(self.pipelines, self.internal, self.worker_group)

    def _task_queue(self, settings: Settings, lane: str, model: str) -> Queue:
        """A model's own topics serve its default lane."""
        name, lane_settings = task_queue_name(lane, model), settings.lanes[lane]
        topic, retry_topic, usual_topic = lane_settings.topic, lane_settings.retry_topic, f"{self._jobs}.{name}"
        if lane == DEFAULT_LANE:
            topic, retry_topic = (
                settings.models[model].topic or topic,
                settings.models[model].retry_topic or retry_topic,
            )
            if model == settings.default_model:
                topic, retry_topic = topic or settings.jobs_topic, retry_topic or settings.jobs_retry_topic
                usual_topic = self._jobs
        return self._queue(name, usual_topic, topic, retry_topic)

    def _queue(self, name: str, usual_topic: str, topic: str | None, retry_topic: str | None) -> Queue:
        topic = topic or self._shared or usual_topic
        return Queue(name, topic, retry_topic or self._shared or f"{topic}.retry")
