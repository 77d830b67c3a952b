"""Keeps a Kafka message that cannot be read, as a task born failed."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple
from uuid_utils import uuid7

from llmspool.db.database import Transaction, records, storable
from llmspool.jobs.kind import Ending
from llmspool.jobs.message import HOW_TO_SUBMIT
from llmspool.jobs.outcomes import Origin
from llmspool.kafka.topics import DEFAULT_LANE
from llmspool.results.callback import Callback
from llmspool.spool import Spool
from llmspool.tasks.idempotency import KeyUse, hash_key, take_keys
from llmspool.tenants.names import SYSTEM_TENANT

ERROR_TYPE = "unreadable_message"
MAX_REASON = 2000


class UnreadableMessage(NamedTuple):
    origin: Origin
    timestamp: int
    payload: bytes
    reason: str

    def key(self) -> bytes:
        """The same when read again, but not for another message at the offset of a recreated topic."""
        digest = hashlib.sha256(self.payload).hexdigest()
        return hash_key(SYSTEM_TENANT, " ".join(map(str, (*astuple(self.origin), self.timestamp, digest))))


class BornFailed(NamedTuple):
    """A task to be stored as failed, in place of one that could not be made."""

    origin: Origin
    reason: str
    tenant: str = SYSTEM_TENANT
    body: bytes = b""
    key_hash: bytes | None = None
    external_id: str | None = None
    callback_topic: str | None = None
    callback: Callback | None = None
    traceparent: str | None = None


async def keep_unreadable(spool: Spool, messages: Sequence[UnreadableMessage]) -> None:
    """Safe to repeat."""
    by_key = {message.key(): message for message in messages}
    uses = {key: KeyUse(b"", str(uuid7())) for key in by_key}
    both_ways = f"Send submissions to the topic {spool.topics.submit}, or use POST /tasks."
    advice = both_ways if spool.settings.submit_enabled else HOW_TO_SUBMIT
    async with spool.db.transaction() as tx:
        kept_before = await take_keys(tx, uses)
        new = {
            uses[key].task_id: BornFailed(origin, reason.replace(HOW_TO_SUBMIT, advice), body=payload, key_hash=key)
            for key, (origin, _, payload, reason) in by_key.items()
            if key not in kept_before
        }
        await insert_born_failed(tx, spool, new)


async def insert_born_failed(tx: Transaction, spool: Spool, by_id: Mapping[str, BornFailed]) -> None:
    if not by_id:
        return
    await tx.execute(
        """
        WITH given AS (
            SELECT * FROM ROWS FROM (
                json_to_recordset(%(tasks)s) AS (
                    id uuid, origin json, reason text, tenant text, key_hash text, external_id text,
                    callback_topic text, callback text, traceparent text
                ), unnest(%(bodies)b::bytea[])
            ) AS given (id, origin, reason, tenant, key_hash, external_id, callback_topic, callback, traceparent, body)
        ), requests AS (
            INSERT INTO llmspool.task_requests (task_id, metadata, origin, body, key_hash, callback)
            SELECT id, '{}', origin, body, decode(key_hash, 'hex'), convert_to(callback, 'UTF8') FROM given
        )
        INSERT INTO llmspool.tasks (
            id, tenant, lane, size, status, finished_at, error_type, error_message, external_id, callback_topic,
            traceparent
        )
        SELECT id, tenant, %(lane)s, length(body), 'failed', now(), %(error_type)s, reason, external_id, callback_topic,
            traceparent
        FROM given
        """,
        {
            "tasks": records(
                each._asdict()
                | {
                    "id": task_id,
                    "reason": storable(each.reason[:MAX_REASON]),
                    "body": None,
                    "key_hash": each.key_hash and each.key_hash.hex(),
                    "callback": each.callback and each.callback.dump().decode(),
                }
                for task_id, each in by_id.items()
            ),
            "bodies": [each.body for each in by_id.values()],
            "lane": DEFAULT_LANE,
            "error_type": ERROR_TYPE,
        },
    )
    await spool.tasks.after_end(tx, [Ending(task_id, "failed") for task_id in by_id], {"announcement": set(by_id)})
