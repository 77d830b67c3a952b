"""Notices that a topic was deleted and created again, which only its id shows."""

import time
from collections.abc import Sequence
from concurrent.futures import Future

from confluent_kafka import TopicCollection
from confluent_kafka.admin import TopicDescription

from llmspool.kafka.clients import new_admin
from llmspool.settings import Settings

INTERVAL_SECONDS = 3


class TopicWatch:
    def __init__(self, settings: Settings, topics: Sequence[str]) -> None:
        self._admin = new_admin(settings)
        self._topics = TopicCollection(list(topics))
        self._ids: dict[str, str] = {}
        self._asked: dict[str, Future[TopicDescription]] = {}
        self._ask_at = 0.0
        self.answered = True  # Whether Kafka did, the last time that it was asked.

    def recreated(self) -> list[str]:
        """Never blocks: it reads the answer to an earlier question, and asks again now and then."""
        self._admin.poll(0)
        if not all(answer.done() for answer in self._asked.values()):
            return []
        ids = {topic: str(each.result().topic_id) for topic, each in self._asked.items() if not each.exception()}
        changed = [topic for topic, topic_id in ids.items() if self._ids.get(topic, topic_id) != topic_id]
        self._ids |= ids
        if self._asked:
            self.answered = bool(ids)
        self._asked = {}
        if time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + INTERVAL_SECONDS
            self._asked = self._admin.describe_topics(self._topics, request_timeout=INTERVAL_SECONDS)
        return changed
