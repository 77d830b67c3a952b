"""What a worker tells the others about itself."""

import time

from llmspool.diagnosis.presence import Worker
from llmspool.kafka.offsets import Partition
from worker.calls import Calls
from worker.consumer import JobConsumer
from worker.slots import MEMORY, Slots


class SelfReport:
    def __init__(self, consumer: JobConsumer, tasks: Calls, slots: Slots, webhook_slots: Slots) -> None:
        self._consumer = consumer
        self._tasks = tasks
        self._slots = slots
        self._webhook_slots = webhook_slots
        self._moves: dict[Partition, tuple[int, float]] = {}  # Each position, and when it was first seen.

    def __call__(self) -> Worker:
        consumer, now = self._consumer, time.monotonic()
        report = Worker(
            slots=self._slots.total,
            busy_slots=self._slots.busy,
            webhook_slots=self._webhook_slots.total,
            busy_webhook_slots=self._webhook_slots.busy,
            short_of_slots=sorted(self._slots.starved),
            short_of_memory=not self._slots.has(MEMORY),
            stopping=self._tasks.draining,
            in_group=consumer.in_group(),
            full_topics=consumer.full_topics(),
            rebalances=[round(now - moment, 1) for moment in consumer.rebalanced_at.copy()],
            settled_seconds=round(now - consumer.reassigned_at, 1),
        )
        earlier, self._moves = self._moves, {}
        for (topic, number), position in consumer.positions().items():
            before, since = earlier.get((topic, number), (None, now))
            since = now if position != before or topic in report.full_topics else max(since, consumer.reassigned_at)
            self._moves[topic, number] = position, since
            report.positions.setdefault(topic, {})[number] = position
            report.idle_seconds.setdefault(topic, {})[number] = int(now - since)
        return report
