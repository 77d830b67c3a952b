"""Queues jobs: each gets a new dispatch number, and an outbox row that carries it."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from msgspec import Struct

from llmspool.db.database import Transaction, array, records
from llmspool.jobs.counting import count_retries
from llmspool.jobs.kind import JobKind
from llmspool.jobs.message import VERSION, JobMessage, encode
from llmspool.kafka.topics import Queue
from llmspool.outbox.store import Outgoing, enqueue


class Dispatch(Struct):
    id: str
    delay: float = 0
    waiting_reason: str | None = None
    # Added to the job's counters.
    failures: int = 0
    losses: int = 0
    attempts: int = 0
    throttles: int = 0
    # If it repeats a call: why, and whether that one may have been billed.
    retry: tuple[str, bool] | None = None


def first_dispatch(
    queue: Queue, job_id: str, size: int, group: str, traceparent: str | None, not_before: datetime | None = None
) -> Outgoing:
    """For a row being inserted, whose defaults make it dispatch 1."""
    payload = encode(JobMessage(VERSION, job_id, 1, queue.name, size, 0, group))
    return Outgoing(queue.topic, job_id, payload, _headers(traceparent), not_before=not_before)


def _headers(traceparent: str | None) -> dict[str, str] | None:
    return {"traceparent": traceparent} if traceparent else None


async def dispatch(
    tx: Transaction, kind: JobKind, dispatches: Sequence[Dispatch], *, ahead_of_backlog: bool = True
) -> None:
    if not dispatches:
        return
    rows = await tx.fetch(
        f"""
        UPDATE {kind.table} AS job SET
            status = 'queued', dispatch = job.dispatch + 1, held = false, lease_until = NULL,
            hold_group = CASE WHEN job.held THEN job.hold_group END,
            due_at = now() + given.delay * interval '1 second', waiting_reason = given.waiting_reason,
            failures = job.failures + given.failures, losses = job.losses + given.losses,
            attempts = job.attempts + given.attempts, throttles = job.throttles + given.throttles,
            finished_at = NULL, error_type = NULL, error_message = NULL
        FROM json_to_recordset(%(dispatches)s)
            AS given (id uuid, delay float8, waiting_reason text, failures int, losses int, attempts int, throttles int)
        WHERE job.id = given.id
        RETURNING given.delay, job.traceparent, job.id, job.dispatch, {kind.queue_name}, job.size, job.losses,
            {kind.group}, job.hold_group IS NOT NULL
        """,
        {"dispatches": records(dispatches)},
    )
    messages, retries = [], []
    repeated = {each.id: each.retry for each in dispatches if each.retry}
    for delay, traceparent, *fields in rows:
        message = JobMessage(VERSION, *fields)
        if message.id in repeated:
            retries.append((message.queue, *repeated[message.id]))
        # A model unknown here has no known topic. A relay that knows it finds the message missing, and sends one.
        if queue := kind.topics.by_name.get(message.queue):
            topic = queue.retry_topic if ahead_of_backlog else queue.topic
            messages.append(Outgoing(topic, message.id, encode(message), _headers(traceparent), delay))
    tx.after_commit(partial(count_retries, retries))
    await enqueue(tx, messages)


async def start_new_run(tx: Transaction, kind: JobKind, ids: Sequence[str], *, held_for: str | None = None) -> None:
    """Gives jobs that are not running their whole budget again. They join the end of the backlog, or are held."""
    if not ids:
        return
    hold = """,
        status = 'queued', held = true, waiting_reason = %(reason)s, dispatch = dispatch + 1, due_at = now(),
        finished_at = NULL, error_type = NULL, error_message = NULL
    """
    await tx.execute(
        f"""
        UPDATE {kind.table}
        SET run = run + 1, attempts = 0, failures = 0, losses = 0, throttles = 0, started_at = NULL
            {hold if held_for else ""}
        WHERE id = ANY (%(ids)s::uuid[])
        """,
        {"ids": array(ids), "reason": held_for},
    )
    if not held_for:
        await dispatch(tx, kind, [Dispatch(job_id) for job_id in ids], ahead_of_backlog=False)
