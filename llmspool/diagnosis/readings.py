"""The state of the spool, for metrics, the console and the diagnosis. No reading grows with the number of tasks.

For consumer lag, see `GroupObserver.lag`.
"""

from collections import Counter, defaultdict
from typing import Any

from pydantic import BaseModel

from llmspool.db.database import Database, Transaction
from llmspool.db.tallies import Tally
from llmspool.diagnosis.presence import Relay, Worker
from llmspool.jobs.holding import with_groups
from llmspool.jobs.kind import JobKind
from llmspool.kafka.topics import WEBHOOKS, lane_of, model_of
from llmspool.outbox.store import MAX_EVENT_BACKOFF_SECONDS
from llmspool.spool import Spool

JOB_COUNTS = Tally("llmspool.job_counts", ("queue", "state", "reason"), ("count",))
MOST_COUNTED = 5000  # Rows that one reading visits.


class Backlog(BaseModel):
    queue: str  # LANE.MODEL, or `webhooks`.
    queued: int = 0
    running: int = 0
    # Of the queued, those that wait for neither a time (not_before, a retry) nor their turn (an ordering key).
    due: int = 0
    oldest_due_seconds: float = 0
    held: dict[str, int] = {}  # Of the due, those that their tenant's or receiver's limit holds back, by reason.
    retrying: int = 0
    reasons: dict[str, int] = {}  # Why those that are not held were last put off.

    @property
    def lane(self) -> str:
        return lane_of(self.queue)

    @property
    def model(self) -> str:
        return model_of(self.queue)


class Outbox(BaseModel):
    due: int = 0  # An estimate above MOST_COUNTED.
    oldest_due_seconds: float = 0
    refused: dict[str, int] = {}  # By topic, rows that Kafka has turned down more than once. Most are not due.


class DeadLetters(BaseModel):
    model: str | None  # None for unreadable messages.
    error_type: str
    count: int


async def read_backlogs(spool: Spool) -> list[Backlog]:
    """Every configured queue of tasks, and any other that has some."""
    return await _read_backlogs(spool.db, spool.tasks)


async def read_webhook_backlog(spool: Spool) -> Backlog:
    [backlog] = await _read_backlogs(spool.db, spool.deliveries)
    return backlog


async def read_dead_letters(db: Database) -> list[DeadLetters]:
    """The largest group first."""
    rows = await db.fetch(
        """
        SELECT nullif(split_part(queue, '.', 2), ''), reason, sum(count)::bigint FROM llmspool.job_counts
        WHERE state = 'dead' AND queue <> %(webhooks)s GROUP BY 1, 2 HAVING sum(count) > 0 ORDER BY 3 DESC, 1, 2
        """,
        {"webhooks": WEBHOOKS},
    )
    return [DeadLetters(model=model, error_type=error_type, count=count) for model, error_type, count in rows]


async def count_failed_webhooks(db: Database) -> int:
    """Those that were given up on, and not sent again."""
    [(count,)] = await db.fetch(
        "SELECT coalesce(sum(count), 0) FROM llmspool.job_counts WHERE state = 'dead' AND queue = %(webhooks)s",
        {"webhooks": WEBHOOKS},
    )
    return int(count)


async def read_outbox(db: Database) -> Outbox:
    """Past the rows that it counts, it goes by their ids, which are drawn one after another."""
    async with db.transaction_by_index() as tx:
        [(due, age, refused)] = await tx.fetch(
            f"""
            WITH due AS MATERIALIZED (
                SELECT id, due_at, topic, refusals FROM llmspool.outbox WHERE due_at <= now()
                ORDER BY due_at, id LIMIT {MOST_COUNTED}
            ), soon AS (
                SELECT topic, refusals FROM llmspool.outbox
                WHERE due_at > now() AND due_at <= now() + interval '{MAX_EVENT_BACKOFF_SECONDS} seconds'
                ORDER BY due_at, id LIMIT {MOST_COUNTED}
            ), newest AS (
                SELECT id FROM llmspool.outbox WHERE due_at <= now() ORDER BY due_at DESC, id DESC LIMIT 100
            )
            SELECT count(*) + CASE WHEN count(*) < {MOST_COUNTED} THEN 0
                    ELSE greatest((SELECT max(id) FROM newest) - max(id), 0) END,
                coalesce(date_part('epoch', now() - min(due_at)), 0), (
                    SELECT json_object_agg(topic, count) FROM (
                        SELECT topic, count(*) FROM (SELECT topic, refusals FROM due UNION ALL TABLE soon) AS seen
                        WHERE refusals > 1 GROUP BY topic
                    ) AS refused
                )
            FROM due
            """
        )
    return Outbox(due=due, oldest_due_seconds=age, refused=refused or {})


async def read_workers(db: Database) -> list[Worker]:
    """Those that were lately killed or frozen too: they are not `alive`."""
    return [Worker.model_validate(report) for report in await _reports(db, "worker")]


async def read_relays(db: Database) -> list[Relay]:
    return [Relay.model_validate(report) for report in await _reports(db, "relay")]


async def _reports(db: Database, role: str) -> list[dict[str, Any]]:
    rows = await db.fetch(
        """
        SELECT name, greatest(date_part('epoch', now() - seen_at), 0), report FROM llmspool.presence
        WHERE role = %(role)s ORDER BY name
        """,
        {"role": role},
    )
    return [report | {"name": name, "silent_seconds": silent} for name, silent, report in rows]


async def _read_backlogs(db: Database, kind: JobKind) -> list[Backlog]:
    counts: dict[str, defaultdict[str, Counter[str]]] = {queue.name: defaultdict(Counter) for queue in kind.queues}
    async with db.transaction_by_index() as tx:
        rows = await tx.fetch(
            """
            SELECT queue, state, reason, sum(count)::bigint FROM llmspool.job_counts
            WHERE state <> 'dead' AND (queue = %(webhooks)s) = %(of_webhooks)s GROUP BY 1, 2, 3 HAVING sum(count) > 0
            """,
            {"webhooks": WEBHOOKS, "of_webhooks": WEBHOOKS in counts},
        )
        for queue, state, reason, count in rows:
            counts.setdefault(queue, defaultdict(Counter))[state][reason] = count
        backlogs = [await _backlog(tx, kind, queue, states) for queue, states in counts.items()]
        held_ages = await _read_held_ages(tx, kind) if any(each.held for each in backlogs) else {}
    for each in backlogs:
        each.oldest_due_seconds = max(each.oldest_due_seconds, held_ages.get(each.queue, 0))
    return backlogs


async def _read_held_ages(tx: Transaction, kind: JobKind) -> dict[str, float]:
    rows = await tx.fetch(
        f"""
        {with_groups(kind)}
        SELECT split_part(name, ' ', 1), max(date_part('epoch', now() - due_at)) FROM groups, LATERAL (
            SELECT due_at FROM {kind.table} WHERE held AND hold_group = name ORDER BY id LIMIT 1
        ) AS oldest GROUP BY 1
        """
    )
    return dict(rows)


async def _backlog(tx: Transaction, kind: JobKind, queue: str, states: defaultdict[str, Counter[str]]) -> Backlog:
    dispatched, held = states["dispatched"], states["held"]
    due, age = await _count_due(tx, kind, queue, dispatched) if dispatched else (0, 0)
    return Backlog(
        queue=queue,
        queued=dispatched.total() + held.total() + states["awaiting_turn"].total(),
        running=states["running"].total(),
        due=due + held.total(),
        oldest_due_seconds=age,
        held={reason or "capacity": count for reason, count in held.items()},
        retrying=dispatched["retry"],
        reasons={reason: count for reason, count in dispatched.items() if reason},
    )


async def _count_due(tx: Transaction, kind: JobKind, queue: str, by_reason: Counter[str]) -> tuple[int, float]:
    """Exact unless both the due and the others are too many to count. Only a job with a reason can be the latter."""
    jobs = (
        f"SELECT due_at FROM {kind.table} AS job WHERE status = 'queued' AND NOT held AND {kind.queue_name} = %(queue)s"
    )
    [(due, later, age)] = await tx.fetch(
        f"""
        SELECT count(*),
            (SELECT count(*) FROM ({jobs} AND due_at > now() ORDER BY due_at LIMIT {MOST_COUNTED}) AS later),
            coalesce(date_part('epoch', now() - min(due_at)), 0)
        FROM ({jobs} AND due_at <= now() ORDER BY due_at LIMIT {MOST_COUNTED}) AS due
        """,
        {"queue": queue},
    )
    if due == MOST_COUNTED:
        due = max(due, by_reason.total() - later if later < MOST_COUNTED else by_reason[""])
    return due, age
