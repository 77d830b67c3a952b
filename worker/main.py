"""The worker role."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

from llmspool.db.signals import Signal
from llmspool.diagnosis.presence import stay_present
from llmspool.kafka.topics import WEBHOOKS
from llmspool.runtime.health import health_app
from llmspool.runtime.loops import in_background
from llmspool.runtime.role import Role
from llmspool.settings import Settings
from llmspool.settings.loading import environment
from llmspool.spool import Spool
from worker.buffer import Buffer
from worker.calls import Calls
from worker.consumer import JobConsumer
from worker.gates import Gate, OpenGate
from worker.http import HttpClient, trust
from worker.inbox import UNKNOWN, SchedulerInbox
from worker.ingest.main import ingesting
from worker.models.caller import ModelCaller, UnknownModel
from worker.models.gate import ModelGate
from worker.presence import SelfReport
from worker.proxies import Proxies
from worker.scheduler import Scheduler
from worker.slots import Slots
from worker.webhooks import WebhookCaller

LEAVE_GROUP_SECONDS = 5
WEBHOOK_MEMORY_BYTES = 512 * 1024 * 1024  # Never reached: their number and size are bounded already.


async def main(role: Role) -> None:
    spool, settings = role.spool, role.spool.settings
    async with aclosing(HttpClient(trust(settings))) as http, aclosing(WebhookCaller(spool)) as webhooks:
        proxies = Proxies(environment())
        models = {name: ModelCaller(spool, name, http, proxies) for name in settings.models}
        tasks, deliveries = Calls(spool, spool.tasks), Calls(spool, spool.deliveries)
        by_model = _task_schedulers(spool, tasks, models)
        schedulers = [*by_model.values(), _webhook_scheduler(spool, deliveries, webhooks)]
        inbox = SchedulerInbox(spool, by_model, schedulers[-1])
        consumer = JobConsumer(spool, inbox)
        report = SelfReport(consumer, tasks, schedulers[0].buffer.slots, schedulers[-1].buffer.slots)

        def on_models_changed(_hints: list[str]) -> None:
            for name, model in models.items():
                by_model[name].try_again()
                model.health.watcher.wake()

        pipelines_started = asyncio.Event()  # Until then, a record could come before a new pipeline's start.
        needs = {"kafka": consumer.reaches_kafka, "pipelines": pipelines_started.is_set}
        signals = {Signal.CALLS_UNWANTED: tasks.leases.on_unwanted, Signal.MODELS_CHANGED: on_models_changed}
        async with (
            in_background(
                consumer.run(),
                inbox.keeper.run(),
                stay_present(spool.db, "worker", report),
                *(scheduler.starter.run() for scheduler in schedulers),
                *(calls.leases.run() for calls in (tasks, deliveries)),
                *(model.health.run() for model in models.values()),
                spool.db.signals.listen(signals),
            ),
            role.serving(health_app(spool.db, needs)),
        ):
            async with ingesting(role):
                pipelines_started.set()
                await role.until_stopped()
            for model in models.values():
                model.health.stop_judging()
            await _drain(settings, schedulers, (tasks, deliveries), consumer)


def _task_schedulers(spool: Spool, calls: Calls, models: dict[str, ModelCaller]) -> dict[str, Scheduler]:
    settings = spool.settings
    slots = Slots(settings.concurrency, len(models), settings.request_memory_bytes, settings.max_losses)
    gates: dict[str, Gate] = {
        name: ModelGate(caller, [models[each] for each in settings.models[name].fallbacks])
        for name, caller in models.items()
    }
    gates[UNKNOWN] = OpenGate(spool, spool.tasks, UnknownModel())
    return {
        name: Scheduler(spool, calls, Buffer(name, slots, settings.lane_shares), gate) for name, gate in gates.items()
    }


def _webhook_scheduler(spool: Spool, calls: Calls, caller: WebhookCaller) -> Scheduler:
    settings = spool.settings
    slots = Slots(settings.webhook_concurrency, 1, WEBHOOK_MEMORY_BYTES, settings.max_losses)
    buffer = Buffer(WEBHOOKS, slots, {}, settings.webhook_host_concurrency)
    return Scheduler(spool, calls, buffer, OpenGate(spool, spool.deliveries, caller))


async def _drain(
    settings: Settings, schedulers: Sequence[Scheduler], kinds: Sequence[Calls], consumer: JobConsumer
) -> None:
    async def until_idle(seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for scheduler in schedulers:
                    await scheduler.until_not_claiming()
                for calls in kinds:
                    await calls.until_idle()

    for calls in kinds:
        calls.draining = True
    # Short calls get their offsets committed. Long ones must not keep the partitions from other workers.
    first_wait = min(1, settings.drain_seconds)
    await until_idle(first_wait)
    leaving = asyncio.create_task(consumer.leave_group(LEAVE_GROUP_SECONDS))
    await until_idle(settings.drain_seconds - first_wait)
    for calls in kinds:
        calls.hand_back()
    await until_idle(settings.database_timeout_seconds)
    await leaving
