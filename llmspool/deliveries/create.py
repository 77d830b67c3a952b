"""Turns events into deliveries."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from uuid_utils import uuid7

from llmspool.db.connections import Blobs
from llmspool.db.database import Transaction, records
from llmspool.jobs.dispatch import first_dispatch
from llmspool.kafka.topics import WEBHOOKS, Topics
from llmspool.outbox.store import enqueue


class Event(NamedTuple):
    tenant: str
    url: str
    type: str
    body: bytes
    task_id: str | None = None
    traceparent: str | None = None


@lru_cache(1000)
def receiver_of(tenant: str, url: str) -> str:
    """A digest, because it goes into job messages. Tenants behind one ingress must not wait for each other."""
    parts = urlsplit(url)
    return hashlib.sha256(f"{tenant} {parts.hostname} {parts.port}".encode()).hexdigest()[:16]


async def create_deliveries(tx: Transaction, topics: Topics, events: Sequence[Event]) -> None:
    """Where a receiver has deliveries held, new ones are held behind them."""
    if not events:
        return
    rows = await tx.fetch(
        """
        WITH given AS (
            SELECT * FROM ROWS FROM (
                json_to_recordset(%(deliveries)s)
                    AS (id uuid, tenant text, url text, receiver text, event_type text, task_id uuid, traceparent text),
                unnest(%(bodies)b::bytea[])
            ) AS given (id, tenant, url, receiver, event_type, task_id, traceparent, body)
        ), events AS (
            INSERT INTO llmspool.delivery_events (delivery_id, body) SELECT id, body FROM given
        )
        INSERT INTO llmspool.deliveries
            (id, tenant, url, receiver, event_type, task_id, traceparent, size, held, hold_group)
        SELECT id, tenant, url, receiver, event_type, task_id, traceparent, length(body), ahead IS NOT NULL, ahead
        FROM given, LATERAL (
            SELECT min(hold_group) AS ahead FROM llmspool.deliveries
            WHERE held AND hold_group = %(queue)s || given.receiver
        ) AS held
        RETURNING held, id, size, receiver, traceparent
        """,
        {
            "deliveries": records(
                {
                    "id": str(uuid7()),
                    "tenant": event.tenant,
                    "url": event.url,
                    "receiver": receiver_of(event.tenant, event.url),
                    "event_type": event.type,
                    "task_id": event.task_id,
                    "traceparent": event.traceparent,
                }
                for event in events
            ),
            "queue": f"{WEBHOOKS} ",
            "bodies": Blobs([event.body for event in events]),
        },
    )
    queue = topics.webhook_queue
    await enqueue(tx, [first_dispatch(queue, *fields) for held, *fields in rows if not held])
