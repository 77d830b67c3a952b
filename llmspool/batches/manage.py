"""Creating, cancelling and retrying batches."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic_core import to_json
from uuid_utils import uuid7

from llmspool.batches.feed import LANE
from llmspool.batches.files import VISIBLE_FILE
from llmspool.batches.ids import BATCH, FILE
from llmspool.batches.lines import add_line
from llmspool.batches.requests import Endpoint
from llmspool.batches.upload import DAY
from llmspool.batches.view import Batch, read_batch
from llmspool.db.database import Database, Transaction
from llmspool.db.signals import Signal
from llmspool.refusals import Conflict, FieldError, Invalid
from llmspool.spool import Spool
from llmspool.tasks.admission import check_webhook_url, choose_lane
from llmspool.tasks.idempotency import hash_key, key_reused
from llmspool.tenants.tenant import SELECT_TENANTS, tenant_from

_INHERITED = ("tenant", "endpoint", "input_file", "completion_window", "output_seconds", "metadata", "webhook_url")
_COLUMNS = ("id", "output_file", "error_file", *_INHERITED, "key_hash", "fingerprint", "retry_of", "only_lines")


class ExpiresAfter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    anchor: Literal["created_at"]
    seconds: int = Field(ge=3600, le=30 * DAY)


class NewBatch(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [
                {
                    "input_file_id": "file-019b7d2e5f3a7b218c4d2e9f6a1b0c57",
                    "endpoint": "/v1/chat/completions",
                    "completion_window": "24h",
                }
            ]
        },
    )

    input_file_id: str
    endpoint: Endpoint
    completion_window: str = Field(
        pattern=r"^([1-9][0-9]{0,4}[hd]|none)$", description="Hours or days, such as `24h` or `7d`; or `none`."
    )
    metadata: dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]] | None = Field(
        None, max_length=16
    )
    output_expires_after: ExpiresAfter | None = None
    webhook_url: Annotated[str, StringConstraints(max_length=2000)] | None = Field(
        None, description="Gets a signed POST when the batch ends."
    )


async def create_batch(spool: Spool, tenant: str, wanted: NewBatch, key: str | None) -> Batch:
    expiry = wanted.output_expires_after
    values = {
        "tenant": tenant,
        "endpoint": wanted.endpoint,
        "input_file": FILE.stored(wanted.input_file_id),
        "completion_window": wanted.completion_window,
        "output_seconds": expiry.seconds if expiry else spool.settings.retention_days * DAY,
        "metadata": to_json(wanted.metadata),
        "webhook_url": check_webhook_url(spool, wanted.webhook_url, ""),
    }
    if key is not None:
        request = json.dumps(wanted.model_dump(exclude_none=True), sort_keys=True)
        values |= {"key_hash": hash_key(tenant, key), "fingerprint": hashlib.sha256(request.encode()).digest()}
    async with spool.db.transaction() as tx:
        return await read_batch(tx, None, await _start(tx, spool, values))


async def retry_batch(spool: Spool, tenant: str | None, batch_id: str) -> Batch:
    """A new batch, of the lines that did not succeed. Asking again gives the same one."""
    batch = await read_batch(spool.db, tenant, batch_id)
    if batch.retried_by:
        return await read_batch(spool.db, None, BATCH.stored(batch.retried_by))
    if batch.status in ("validating", "in_progress", "cancelling"):
        raise Conflict(f"The batch has not ended: its status is {batch.status}.")
    if batch.status != "failed" and not batch.error_file_id:
        raise Conflict("Every line of the batch succeeded.")
    names = (*_INHERITED, "only_lines")
    [row] = await spool.db.fetch(f"SELECT {', '.join(names)} FROM llmspool.batches WHERE id = %(id)s", {"id": batch_id})
    values = dict(zip(names, row, strict=True)) | {"retry_of": batch_id}
    if batch.error_file_id:
        values["only_lines"] = await _lines_in(spool.db, FILE.stored(batch.error_file_id), batch.request_counts.failed)
    async with spool.db.transaction() as tx:
        return await read_batch(tx, None, await _start(tx, spool, values))


async def cancel_batch(spool: Spool, tenant: str | None, batch_id: str) -> Batch:
    """Safe to repeat. A relay does the rest."""
    async with spool.db.transaction() as tx:
        await tx.execute(
            """
            UPDATE llmspool.batches SET status = 'cancelling', cancelling_at = now()
            WHERE id = %(id)s AND tenant = coalesce(%(tenant)s, tenant) AND status IN ('validating', 'in_progress')
            """,
            {"id": batch_id, "tenant": tenant},
        )
        tx.signal(Signal.BATCHES_DUE)
        batch = await read_batch(tx, tenant, batch_id)
    if batch.status not in ("cancelling", "cancelled"):
        raise Conflict(f"The batch has already ended: its status is {batch.status}.")
    return batch


async def _start(tx: Transaction, spool: Spool, given: dict[str, Any]) -> str:
    """Returns the new batch's id, or that of the one made earlier with its key or as this retry."""
    values: dict[str, Any] = (
        dict.fromkeys(_COLUMNS) | given | {name: str(uuid7()) for name in ("id", "output_file", "error_file")}
    )
    window = given["completion_window"]
    values["hours"] = None if window == "none" else int(window[:-1]) * (24 if window[-1] == "d" else 1)
    if not await tx.execute(
        f"""
        INSERT INTO llmspool.batches ({", ".join(_COLUMNS)}, expires_at)
        VALUES ({", ".join(f"%({name})s" for name in _COLUMNS)}, now() + %(hours)s::int * interval '1 hour')
        ON CONFLICT DO NOTHING
        """,
        values,
    ):
        [(earlier, fingerprint)] = await tx.fetch(
            "SELECT id, fingerprint FROM llmspool.batches WHERE key_hash = %(key_hash)s OR retry_of = %(retry_of)s",
            values,
        )
        if fingerprint != values["fingerprint"]:
            raise key_reused("Idempotency-Key")
        return str(earlier)
    [owner] = await tx.fetch(f"{SELECT_TENANTS} WHERE name = %(tenant)s", values)
    choose_lane(spool.settings, tenant_from(owner), LANE, "")
    found = await tx.fetch(
        f"SELECT purpose FROM llmspool.files WHERE id = %(input_file)s AND {VISIBLE_FILE} FOR SHARE", values
    )
    if not found:
        raise (
            Conflict("The batch's input file has been deleted, or has expired.")
            if given.get("retry_of")
            else FILE.missing()
        )
    if found != [("batch",)]:
        raise Invalid(FieldError("input_file_id", "must be a file with the purpose batch"))
    await tx.execute(
        """
        INSERT INTO llmspool.files (id, tenant, purpose, filename) VALUES
            (%(output_file)s, %(tenant)s, 'batch_output', %(name)s || '_output.jsonl'),
            (%(error_file)s, %(tenant)s, 'batch_output', %(name)s || '_error.jsonl')
        """,
        values | {"name": BATCH.public(values["id"])},
    )
    tx.signal(Signal.BATCHES_DUE)
    return str(values["id"])


async def _lines_in(db: Database, error_file: str, count: int) -> bytes:
    bits, after = bytearray(), 0
    while count:
        rows = await db.fetch(
            """
            SELECT last_line, input_lines FROM llmspool.file_chunks
            WHERE file_id = %(id)s AND last_line > %(after)s ORDER BY last_line LIMIT 20
            """,
            {"id": error_file, "after": after},
        )
        if not rows:
            raise Conflict("The batch's error file has been deleted, or has expired.")
        for _, numbers in rows:
            count -= len(numbers)
            for number in numbers:
                add_line(bits, number)
        after = rows[-1][0]
    return bytes(bits)
