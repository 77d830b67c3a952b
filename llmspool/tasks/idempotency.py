"""The same key and request give the same task."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from msgspec import Struct

from llmspool.db.connections import Blobs
from llmspool.db.database import Database, Transaction, array
from llmspool.refusals import FieldError, Invalid
from llmspool.tasks.submission import Submission

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode


class Idempotency(Struct, gc=False):
    key_hash: bytes
    fingerprint: bytes
    field: str  # To name in a refusal.


class KeyUse(Struct, gc=False):
    fingerprint: bytes
    task_id: str


def hash_key(tenant: str, key: str) -> bytes:
    return hashlib.sha256(f"{tenant} {key}".encode()).digest()


def key_reused(field: str) -> Invalid:
    return Invalid(FieldError(field, "was already used with a different request"))


def idempotency_of(tenant: str, submission: Submission, field_prefix: str, context: str) -> Idempotency | None:
    """`context` is whatever else must match for the request to count as the same."""
    if submission.idempotency_key is None:
        return None
    # Stored fingerprints outlive releases: fields left out, key order and spacing must never count.
    fields = submission.model_dump(exclude={"idempotency_key"}, exclude_none=True)
    fingerprint = hashlib.sha256((context + _canonical(fields)).encode()).digest()
    return Idempotency(hash_key(tenant, submission.idempotency_key), fingerprint, f"{field_prefix}idempotency_key")


async def take_keys(tx: Transaction, uses: Mapping[bytes, KeyUse]) -> dict[bytes, KeyUse]:
    """Stores the keys that are free, and returns the earlier use of those that are not."""
    earlier: dict[bytes, KeyUse] = {}
    wanted = sorted(uses)  # Racing transactions wait for each other in one order.
    while wanted:
        rows = await tx.fetch(
            """
            INSERT INTO llmspool.idempotency_keys (key_hash, fingerprint, task_id)
            SELECT * FROM unnest(%(keys)b::bytea[], %(fingerprints)b::bytea[], %(ids)s::uuid[])
            ON CONFLICT DO NOTHING RETURNING key_hash
            """,
            {
                "keys": Blobs(wanted),
                "fingerprints": Blobs([uses[key].fingerprint for key in wanted]),
                "ids": array(uses[key].task_id for key in wanted),
            },
            prepare=True,
        )
        if len(rows) == len(wanted):
            break
        taken = set(wanted) - {key for (key,) in rows}
        # A second statement, because the first cannot see the winner of a race that it waited for.
        rows = await tx.fetch(
            "SELECT key_hash, fingerprint, task_id FROM llmspool.idempotency_keys WHERE key_hash = ANY (%(keys)b)",
            {"keys": list(taken)},
        )
        earlier |= {key: KeyUse(fingerprint, task_id) for key, fingerprint, task_id in rows}
        wanted = sorted(taken - earlier.keys())  # Expired between the two statements.
    return earlier


async def give_back_keys(tx: Transaction, keys: Sequence[bytes]) -> None:
    await tx.execute("DELETE FROM llmspool.idempotency_keys WHERE key_hash = ANY (%(keys)b)", {"keys": list(keys)})


async def forget_expired_keys(db: Database, limit: int) -> int:
    """A key gets its expiry when its task is erased."""
    async with db.transaction() as tx:
        return await tx.execute(
            """
            DELETE FROM llmspool.idempotency_keys WHERE key_hash = ANY (ARRAY(
                SELECT key_hash FROM llmspool.idempotency_keys WHERE expires_at < now()
                LIMIT %(limit)s FOR UPDATE SKIP LOCKED
            ))
            """,
            {"limit": limit},
        )
