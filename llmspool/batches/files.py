"""Finding, reading and deleting files. `tenant=None` is the admin, who sees every tenant's."""

import sys
import time
from collections.abc import AsyncIterator
from typing import Literal

from pydantic import BaseModel, Field

from llmspool.batches.chunks import read_chunks
from llmspool.batches.ids import FILE
from llmspool.batches.retention import purge_file
from llmspool.db.database import Database, Row, Transaction
from llmspool.refusals import Conflict
from llmspool.spool import Spool
from llmspool.tasks.reading import conditions

READ_BYTES = 1024 * 1024
PURGE_SECONDS = 5  # What is left by then is the sweep's.
# By the clock, or a transaction that began before a deletion would miss it.
VISIBLE_FILE = "whole AND expires_at > clock_timestamp() AND tenant = coalesce(%(tenant)s, tenant)"
_SELECT = """
    SELECT id, bytes, floor(extract(epoch FROM created_at))::bigint, floor(extract(epoch FROM expires_at))::bigint,
        filename, purpose, tenant
    FROM llmspool.files
"""


class File(BaseModel):
    id: str = Field(examples=["file-019b7d2e5f3a7b218c4d2e9f6a1b0c57"])
    bytes: int
    created_at: int
    expires_at: int
    filename: str
    purpose: Literal["batch", "batch_output"]
    tenant: str
    object: Literal["file"] = "file"
    status: Literal["processed"] = "processed"


def _file(row: Row) -> File:
    return File(**dict(zip(File.model_fields, (FILE.public(row[0]), *row[1:]), strict=False)))


async def read_file(source: Database | Transaction, tenant: str | None, file_id: str) -> File:
    rows = await source.fetch(f"{_SELECT} WHERE id = %(id)s AND {VISIBLE_FILE}", {"id": file_id, "tenant": tenant})
    if not rows:
        raise FILE.missing()
    return _file(rows[0])


async def list_files(
    db: Database, tenant: str | None, purpose: str | None, after: str | None, limit: int, *, newest_first: bool
) -> list[File]:
    values = {"tenant": tenant, "purpose": purpose, "after": after, "limit": limit}
    tests = {"tenant": "tenant = ?", "purpose": "purpose = ?", "after": "id < ?" if newest_first else "id > ?"}
    rows = await db.fetch(
        f"""
        {_SELECT} WHERE {VISIBLE_FILE} AND {conditions(tests, values)}
        ORDER BY id {"DESC" if newest_first else ""} LIMIT %(limit)s
        """,
        values,
    )
    return list(map(_file, rows))


async def read_content(db: Database, file: File) -> AsyncIterator[bytes]:
    last_line, left = 0, file.bytes
    while left:
        if not (chunks := await read_chunks(db, [FILE.stored(file.id)], last_line, sys.maxsize, READ_BYTES)):
            raise Conflict("The file was deleted while it was being read.")
        content = b"".join(chunk.content for chunk in chunks)
        last_line, left = chunks[-1].last_line, left - len(content)
        yield content


async def delete_file(spool: Spool, tenant: str | None, file_id: str) -> None:
    """An input's content stays until the batches that run from it have ended."""
    if not await spool.db.fetch(
        f"UPDATE llmspool.files SET expires_at = now() WHERE id = %(id)s AND {VISIBLE_FILE} RETURNING 1",
        {"id": file_id, "tenant": tenant},
    ):
        raise FILE.missing()
    await purge_awhile(spool, file_id)


async def purge_awhile(spool: Spool, file_id: str) -> None:
    stop_at = time.monotonic() + PURGE_SECONDS
    while await purge_file(spool, file_id) and time.monotonic() < stop_at:
        pass
