"""The relay role."""

from functools import partial

from llmspool.db.signals import Signal
from llmspool.runtime.health import health_app
from llmspool.runtime.loops import Loop, in_background
from llmspool.runtime.role import Role
from relay.diagnosing import run_diagnosis
from relay.publish import Publisher
from relay.sweeps.batches import run_batches
from relay.sweeps.deadlines import sweep_deadlines
from relay.sweeps.expired_leases import ExpiredLeases
from relay.sweeps.held_jobs import release_held_jobs
from relay.sweeps.lost_messages import LostMessages
from relay.sweeps.outbox_upkeep import MOST_REST, OutboxUpkeep
from relay.sweeps.overview import run_overview
from relay.sweeps.retention import Retention

POLL_SECONDS = 0.5  # For when no signal comes.


async def main(role: Role) -> None:
    spool = role.spool
    publisher, leases, lost = Publisher(spool), ExpiredLeases(spool), LostMessages(spool)
    retention = Retention(spool)
    publishing = Loop("publish", publisher.publish_due, interval=POLL_SECONDS, pace=0.005, vital=True)
    releasing = Loop("release held jobs", partial(release_held_jobs, spool), interval=1, pace=0.05, vital=True)

    def on_outbox_filled(_hints: list[str]) -> None:
        publisher.expect_rows()
        publishing.wake()

    async with (
        in_background(
            publishing.run(),
            releasing.run(),
            run_batches(spool),
            run_diagnosis(spool),
            run_overview(spool),
            Loop("expire leases", leases.sweep, interval=leases.interval, vital=True).run(),
            Loop("end overdue tasks", partial(sweep_deadlines, spool), interval=1, vital=True).run(),
            Loop("find lost messages", lost.sweep, interval=lost.interval).run(),
            Loop("erase old tasks", retention.sweep_tasks, interval=retention.interval).run(),
            Loop("forget old keys", retention.sweep_idempotency_keys, interval=retention.interval).run(),
            Loop("delete loose objects", retention.sweep_objects, interval=retention.interval).run(),
            Loop("fold counts", retention.sweep_counts, interval=retention.interval).run(),
            Loop("vacuum the outbox", OutboxUpkeep(spool.db).sweep, interval=MOST_REST).run(),
            spool.db.signals.listen({Signal.OUTBOX_FILLED: on_outbox_filled, Signal.ROOM_FOR_HELD: releasing.wake}),
        ),
        role.serving(health_app(spool.db, {"kafka": publisher.reaches_kafka})),
    ):
        await role.until_stopped()
