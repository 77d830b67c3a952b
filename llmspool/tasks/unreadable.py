"""Keeps a Kafka message that cannot be read, as a task born failed."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from uuid_utils import uuid7

from llmspool.db.database import records
from llmspool.jobs.kind import Ending
from llmspool.jobs.outcomes import Origin
from llmspool.kafka.topics import DEFAULT_LANE
from llmspool.spool import Spool
from llmspool.tasks.idempotency import KeyUse, hash_key, take_keys
from llmspool.tenants.names import SYSTEM_TENANT

ERROR_TYPE = "unreadable_message"


class UnreadableMessage(NamedTuple):
    origin: Origin
    timestamp: int
    payload: bytes
    reason: str

    def key(self) -> bytes:
        """The same when read again, but not for another message at the offset of a recreated topic."""
        digest = hashlib.sha256(self.payload).hexdigest()
        return hash_key(SYSTEM_TENANT, " ".join(map(str, (*self.origin, self.timestamp, digest))))


async def keep_unreadable(spool: Spool, messages: Sequence[UnreadableMessage]) -> None:
    """Safe to repeat."""
    by_key = {message.key(): message for message in messages}
    uses = {key: KeyUse(b"", str(uuid7())) for key in by_key}
    async with spool.db.transaction() as tx:
        kept_before = await take_keys(tx, uses)
        new = {uses[key].task_id: message for key, message in by_key.items() if key not in kept_before}
        if not new:
            return
        await tx.execute(
            """
            WITH given AS (
                SELECT * FROM ROWS FROM (
                    json_to_recordset(%(tasks)s) AS (id uuid, reason text, origin json, key text),
                    unnest(%(bodies)b::bytea[])
                ) AS given (id, reason, origin, key, body)
            ), requests AS (
                INSERT INTO llmspool.task_requests (task_id, metadata, origin, body, key_hash)
                SELECT id, '{}', origin, body, decode(key, 'hex') FROM given
            )
            INSERT INTO llmspool.tasks (id, tenant, lane, size, status, finished_at, error_type, error_message)
            SELECT id, %(tenant)s, %(lane)s, length(body), 'failed', now(), %(error_type)s, reason FROM given
            """,
            {
                "tasks": records(
                    {
                        "id": task_id,
                        "reason": message.reason,
                        "origin": message.origin._asdict(),
                        "key": message.key().hex(),
                    }
                    for task_id, message in new.items()
                ),
                "bodies": [message.payload for message in new.values()],
                "tenant": SYSTEM_TENANT,
                "lane": DEFAULT_LANE,
                "error_type": ERROR_TYPE,
            },
        )
        await spool.tasks.after_end(tx, [Ending(task_id, "failed") for task_id in new], list(new))
