"""The worker role."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

from llmspool.db.signals import Signal
from llmspool.runtime.health import health_app
from llmspool.runtime.loops import in_background
from llmspool.runtime.role import Role
from llmspool.settings import Settings
from worker.buffer import Buffer
from worker.consumer import JobConsumer
from worker.inbox import SchedulerInbox
from worker.model_calls import ModelCaller
from worker.scheduler import Scheduler
from worker.webhooks import WebhookCaller

LEAVE_GROUP_SECONDS = 5


async def main(role: Role) -> None:
    spool, settings = role.spool, role.spool.settings
    async with aclosing(ModelCaller(settings)) as models, aclosing(WebhookCaller(spool)) as webhooks:
        queues = spool.topics.queues  # Either kind may turn up on any topic, if only from earlier settings.
        task_buffer = Buffer(queues, settings.concurrency, settings.concurrency, settings.max_losses)
        webhook_buffer = Buffer(
            queues, settings.webhook_concurrency, settings.webhook_host_concurrency, settings.max_losses
        )
        tasks = Scheduler(spool, spool.tasks, models, task_buffer)
        schedulers = [tasks, Scheduler(spool, spool.deliveries, webhooks, webhook_buffer)]
        inbox = SchedulerInbox(spool, *schedulers)
        consumer = JobConsumer(spool, inbox)
        async with (
            in_background(
                consumer.run(),
                inbox.keeper.run(),
                *(scheduler.starter.run() for scheduler in schedulers),
                *(scheduler.leases.renewer.run() for scheduler in schedulers),
                spool.db.signals.listen({Signal.CALLS_UNWANTED: tasks.leases.renewer.wake}),
            ),
            role.serving(health_app(spool.db, {"kafka": consumer.in_group})),
        ):
            await role.until_stopped()
            await _drain(settings, schedulers, consumer)


async def _drain(settings: Settings, schedulers: Sequence[Scheduler], consumer: JobConsumer) -> None:
    async def until_idle(seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for scheduler in schedulers:
                    await scheduler.until_idle()

    for scheduler in schedulers:
        scheduler.stop_claiming()
    # Short calls get their offsets committed. Long ones must not keep the partitions from other workers.
    first_wait = min(1, settings.drain_seconds)
    await until_idle(first_wait)
    leaving = asyncio.create_task(consumer.leave_group(LEAVE_GROUP_SECONDS))
    await until_idle(settings.drain_seconds - first_wait)
    for scheduler in schedulers:
        scheduler.hand_back()
    await until_idle(settings.database_timeout_seconds)
    await leaving
