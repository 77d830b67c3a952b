"""Appends lines to a batch's output file and error file."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from uuid_utils import uuid7

from llmspool.batches.answers import Answer, one_line
from llmspool.batches.chunks import CHUNK_BYTES, Chunk, write_chunk
from llmspool.batches.turn import Turn
from llmspool.db.database import Transaction


class OutputLine(Struct, gc=False):
    input_line: int
    task_id: str | None
    succeeded: bool
    content: bytes


def answered(number: int, custom_id: str, task_id: str | None, answer: Answer) -> OutputLine:
    status, body = answer
    response = {"status_code": status, "request_id": task_id, "body": body}
    return OutputLine(number, task_id, status == 200, _content(custom_id, task_id, response, None))


def unanswered(number: int, custom_id: str, task_id: str | None, code: str, message: str) -> OutputLine:
    return OutputLine(number, task_id, False, _content(custom_id, task_id, None, {"code": code, "message": message}))


def stopped(turn: Turn, number: int, custom_id: str, task_id: str | None) -> OutputLine:
    if turn.overdue:
        return unanswered(number, custom_id, task_id, "batch_expired", "The batch expired before this request ended.")
    return unanswered(number, custom_id, task_id, "batch_cancelled", "This request was cancelled before it ended.")


def _content(custom_id: str, task_id: str | None, response: Any, error: Any) -> bytes:
    line_id = f"batch_req_{(task_id or str(uuid7())).replace('-', '')}"
    return one_line({"id": line_id, "custom_id": custom_id, "response": response, "error": error}) + b"\n"


async def append(tx: Transaction, turn: Turn, lines: Sequence[OutputLine]) -> None:
    """Saves the turn with them."""
    written = turn.ended
    good, bad = [line for line in lines if line.succeeded], [line for line in lines if not line.succeeded]
    turn.completed += len(good)
    turn.failed += len(bad)
    await turn.save(tx)
    for file_id, kept in (turn.output_file, good), (turn.error_file, bad):
        for group in _groups(kept):
            written += len(group)
            chunk = Chunk(written, len(group), b"".join(line.content for line in group))
            task_ids = [line.task_id for line in group if line.task_id]
            await write_chunk(tx, file_id, chunk, task_ids, [line.input_line for line in group if not line.succeeded])


def _groups(lines: Sequence[OutputLine]) -> Iterator[Sequence[OutputLine]]:
    start = size = 0
    for end, line in enumerate(lines, 1):
        if (size := size + len(line.content)) >= CHUNK_BYTES or end == len(lines):
            yield lines[start:end]
            start, size = end, 0
