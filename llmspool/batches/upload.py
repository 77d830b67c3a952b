"""Stores a file as it arrives."""

import hashlib

from uuid_utils import uuid7

from llmspool.batches.chunks import CHUNK_BYTES, Chunk, write_chunk
from llmspool.batches.files import File, purge_awhile, read_file
from llmspool.db.database import storable
from llmspool.refusals import FieldError, Invalid, TooLarge
from llmspool.spool import Spool
from llmspool.tasks.idempotency import hash_key, key_reused

DAY = 86_400
# Blank lines are no requests, but numbering them has to end somewhere.
LINES_PER_REQUEST = 4


class Upload:
    """No client sees the file before `finish`. If its process dies, the file expires."""

    def __init__(self, spool: Spool, tenant: str, key: str | None) -> None:
        self._spool = spool
        self._id = str(uuid7())
        self._tenant = tenant
        self._key_hash = None if key is None else hash_key(tenant, key)
        self._digest = hashlib.sha256()
        self._unstored = bytearray()
        self._size = self._lines = self._requests = 0

    @property
    def bytes_in_memory(self) -> int:
        return len(self._unstored)

    async def write(self, piece: bytes) -> None:
        self._size += len(piece)
        check_file_size(self._spool, self._size)
        if self._key_hash:
            self._digest.update(piece)
        searched = max(len(self._unstored), CHUNK_BYTES) - 1
        self._unstored += piece
        while end := _end_of_line(self._unstored, searched):
            await self._store(end)
            searched = CHUNK_BYTES - 1
        if len(self._unstored) > CHUNK_BYTES + self._spool.settings.max_request_bytes:
            await self._store(len(self._unstored))  # It names the line that is too long.

    async def finish(self, filename: str, seconds: int | None) -> File:
        if self._unstored:
            await self._store(len(self._unstored))
        if not self._size:
            raise Invalid(FieldError("file", "is empty"))
        self._digest.update(f" {seconds}".encode())
        values = {
            "id": self._id,
            "filename": storable(filename)[:255],
            "seconds": seconds or self._spool.settings.retention_days * DAY,
            "key": self._key_hash,
            "fingerprint": self._key_hash and self._digest.digest(),
        }
        async with self._spool.db.transaction() as tx:
            earlier = []
            if self._key_hash:
                await tx.execute("SELECT pg_advisory_xact_lock(hashtextextended(%(key)s::text, 0))", values)
                gone = "UPDATE llmspool.files SET key_hash = NULL WHERE key_hash = %(key)s AND expires_at <= now()"
                await tx.execute(gone, values)
                earlier = await tx.fetch("SELECT id, fingerprint FROM llmspool.files WHERE key_hash = %(key)s", values)
            if not earlier:
                await tx.execute(
                    """
                    UPDATE llmspool.files SET whole = true, filename = %(filename)s, key_hash = %(key)s,
                        fingerprint = %(fingerprint)s, created_at = now(),
                        expires_at = now() + %(seconds)s * interval '1 second'
                    WHERE id = %(id)s AND expires_at > clock_timestamp()
                    """,
                    values,
                )
                return await read_file(tx, None, self._id)
        [(earlier_id, fingerprint)] = earlier
        await self.abandon()
        if fingerprint != values["fingerprint"]:
            raise key_reused("Idempotency-Key")
        return await read_file(self._spool.db, None, earlier_id)

    async def abandon(self) -> None:
        self._unstored.clear()
        expire = "UPDATE llmspool.files SET expires_at = now() WHERE id = %(id)s AND NOT whole RETURNING 1"
        if self._lines and await self._spool.db.fetch(expire, {"id": self._id}):
            await purge_awhile(self._spool, self._id)

    async def _store(self, end: int) -> None:
        content = bytes(self._unstored[:end])
        del self._unstored[:end]
        lines, settings, first = content.splitlines(), self._spool.settings, not self._lines
        if len(longest := max(lines, key=len)) > settings.max_request_bytes:
            number = self._lines + lines.index(longest) + 1
            raise TooLarge(f"file: line {number} is over the limit of {settings.max_request_bytes:,} bytes")
        self._lines += len(lines)
        self._requests += sum(map(bool, map(bytes.strip, lines)))
        if max(self._requests, self._lines / LINES_PER_REQUEST) > settings.max_file_lines:
            raise TooLarge(f"file: is over the limit of {settings.max_file_lines:,} lines")
        async with self._spool.db.single_statement() as tx:
            if first:
                await tx.execute(
                    """
                    INSERT INTO llmspool.files (id, tenant, purpose, filename, expires_at)
                    VALUES (%(id)s, %(tenant)s, 'batch', '', now() + interval '1 day')
                    """,
                    {"id": self._id, "tenant": self._tenant},
                )
            await write_chunk(tx, self._id, Chunk(self._lines, len(lines), content))


def check_file_size(spool: Spool, size: int) -> None:
    if size > spool.settings.max_file_bytes:
        raise TooLarge(f"file: is over the limit of {spool.settings.max_file_bytes:,} bytes")


def _end_of_line(content: bytearray, start: int) -> int:
    """The first at or after `start`, or 0. A CR at the very end may be half of a CRLF."""
    return content.find(b"\n", start) + 1 or content.find(b"\r", start, -1) + 1
