"""A batch's output and error lines, in the order in which they were written, while it runs and after."""

from typing import NamedTuple

from llmspool.batches.chunks import read_chunks
from llmspool.batches.ids import BATCH
from llmspool.batches.lines import TURN_BYTES
from llmspool.db.database import Database
from llmspool.refusals import Conflict


class Results(NamedTuple):
    lines: list[bytes]
    last_line: int
    has_more: bool


async def read_results(db: Database, tenant: str | None, batch_id: str, after: int, limit: int) -> Results:
    """Large lines make a page end early."""
    rows = await db.fetch(
        """
        SELECT completed + failed, ARRAY(
            SELECT id::text FROM llmspool.files
            WHERE id IN (output_file, error_file) AND (expires_at > now()) IS NOT FALSE
        )
        FROM llmspool.batches WHERE id = %(id)s AND tenant = coalesce(%(tenant)s, tenant)
        """,
        {"id": batch_id, "tenant": tenant},
    )
    if not rows:
        raise BATCH.missing()
    [(written, file_ids)] = rows
    lines: list[bytes] = []
    for chunk in await read_chunks(db, file_ids, after, limit, TURN_BYTES) if after < written else ():
        if chunk.last_line - chunk.lines > after + len(lines):  # Those in between are gone.
            break
        lines += [line for _, line in chunk.lines_after(after)]
    if after < written and not lines:
        raise Conflict("The file that held the next lines has been deleted, or has expired.")
    del lines[limit:]
    return Results(lines, after + len(lines), after + len(lines) < written)
