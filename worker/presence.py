"""What a worker tells the others about itself."""

import time

from llmspool.diagnosis.presence import Worker
from worker.calls import Calls
from worker.consumer import JobConsumer
from worker.slots import MEMORY, Slots


def describe_worker(consumer: JobConsumer, tasks: Calls, slots: Slots, webhook_slots: Slots) -> Worker:
    now = time.monotonic()
    return Worker(
        slots=slots.total,
        busy_slots=slots.busy,
        webhook_slots=webhook_slots.total,
        busy_webhook_slots=webhook_slots.busy,
        short_of_slots=sorted(slots.starved),
        short_of_memory=not slots.has(MEMORY),
        stopping=tasks.draining,
        in_group=consumer.in_group(),
        positions=consumer.positions(),
        full_topics=consumer.full_topics(),
        rebalances=[round(now - moment, 1) for moment in consumer.rebalanced_at.copy()],
    )
