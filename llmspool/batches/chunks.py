"""A file's content: chunks of whole lines, so that any process can stream it, or go on from any line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llmspool.db.database import Database, Transaction, array

CHUNK_BYTES = 256 * 1024  # A longer line makes a longer chunk.
# A slow batch writes a line at a time.
MOST_CHUNKS_READ = 500


class Chunk(NamedTuple):
    last_line: int
    lines: int
    content: bytes

    def lines_after(self, line: int) -> Iterable[tuple[int, bytes]]:
        """With their numbers. Bytes split only at CR and LF, where text would split at U+2028 too."""
        before = self.last_line - self.lines
        return enumerate(self.content.splitlines()[max(line - before, 0) :], max(line, before) + 1)


async def write_chunk(
    tx: Transaction, file_id: str, chunk: Chunk, task_ids: Sequence[str] = (), input_lines: Sequence[int] = ()
) -> None:
    await tx.execute(
        """
        WITH grown AS (UPDATE llmspool.files SET bytes = bytes + %(size)s WHERE id = %(file)s)
        INSERT INTO llmspool.file_chunks (file_id, last_line, lines, task_ids, input_lines, content)
        VALUES (%(file)s, %(last_line)s, %(lines)s, %(tasks)s::uuid[], %(input)s::int[], %(content)b)
        """,
        chunk._asdict()
        | {
            "file": file_id,
            "size": len(chunk.content),
            "tasks": array(task_ids),
            "input": array(map(str, input_lines)),
        },
    )


async def read_chunks(db: Database, file_ids: Sequence[str], after_line: int, lines: int, size: int) -> list[Chunk]:
    """The next chunks, until they reach so many lines or bytes. Empty at the end."""
    rows = await db.fetch(
        """
        SELECT last_line, lines, content FROM (
            SELECT *, sum(length(content)) OVER (ORDER BY last_line) - length(content) AS before FROM (
                SELECT chunk.* FROM unnest(%(files)s::uuid[]) AS file, LATERAL (
                    SELECT last_line, lines, content FROM llmspool.file_chunks
                    WHERE file_id = file AND last_line > %(after)s ORDER BY last_line LIMIT %(most)s
                ) AS chunk
                ORDER BY last_line LIMIT %(most)s
            ) AS chunks
        ) AS sized
        WHERE before < %(size)s AND last_line - lines - %(after)s < %(lines)s ORDER BY last_line
        """,
        {
            "files": array(file_ids),
            "after": after_line,
            "lines": lines,
            "size": size,
            "most": min(lines, MOST_CHUNKS_READ),
        },
    )
    return list(map(Chunk._make, rows))
