"""Copies the outcomes of a batch's tasks into its files, which from then on do not depend on the tasks."""

import asyncio

from llmspool.batches.answers import failure, success, token_details
from llmspool.batches.lines import LINES_AT_A_STRETCH, TURN_BYTES
from llmspool.batches.output import OutputLine, answered, append, stopped, unanswered
from llmspool.batches.turn import Turn
from llmspool.content.objects import RESPONSE, RESULT, read_part
from llmspool.db.database import Row, array
from llmspool.spool import Spool

TURN_LINES = 2000


async def collect(spool: Spool, turn: Turn) -> bool:
    """Returns whether more may be ready."""
    rows = await spool.db.fetch_by_index(
        f"""
        SELECT before + size, task_id::text, line, custom_id, status, error_type, error_message,
            object, result, response
        FROM (
            SELECT *, sum(size) OVER (ORDER BY status, line) - size AS before FROM (
                SELECT * FROM llmspool.batch_lines WHERE batch_id = %(id)s AND status IS NOT NULL
                ORDER BY status, line LIMIT {TURN_LINES}
            ) AS line LEFT JOIN LATERAL (
                SELECT object, result, response FROM llmspool.task_results WHERE task_id = line.task_id LIMIT 1
            ) AS answer ON true, LATERAL (
                SELECT CASE WHEN object IS NULL THEN coalesce(length(response), 0) ELSE {TURN_BYTES // 4} END
            ) AS sized (size)
        ) AS ready
        WHERE before < {TURN_BYTES}
        """,
        {"id": turn.id},
    )
    if not rows:
        return False
    lines = []
    for row in rows:
        lines.append(await _line(spool, turn, row[1:]))
        if len(lines) % LINES_AT_A_STRETCH == 0:
            await asyncio.sleep(0)
    turn.moved(len(lines))
    async with spool.db.transaction() as tx:
        # Every call counts, also one whose answer had to be repaired.
        [(input_tokens, output_tokens, cost)] = await tx.fetch(
            """
            WITH collected AS (DELETE FROM llmspool.batch_lines WHERE task_id = ANY (%(ids)s::uuid[]))
            SELECT coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0), sum(cost)
            FROM llmspool.attempts WHERE job_id = ANY (%(ids)s::uuid[])
            """,
            {"ids": array(row[1] for row in rows)},
        )
        turn.input_tokens += input_tokens
        turn.output_tokens += output_tokens
        if cost is not None:
            turn.cost = (turn.cost or 0) + cost
        await append(tx, turn, lines)
    return len(rows) == TURN_LINES or max(row[0] for row in rows) >= TURN_BYTES


async def _line(spool: Spool, turn: Turn, row: Row) -> OutputLine:
    task_id, number, custom_id, status, error_type, error_message, stored_as, result, response = row
    if status == "cancelled":
        return stopped(turn, number, custom_id, task_id)
    if status == "failed":
        return answered(number, custom_id, task_id, failure(error_type, error_message))
    if result is None:
        return unanswered(number, custom_id, task_id, "task_erased", "The task was erased, and its answer with it.")
    if stored_as:
        result, response = [await read_part(spool.stores, stored_as, part, b"") for part in (RESULT, RESPONSE)]
    body = success(turn.endpoint, task_id, result, response)
    cached, reasoning = token_details(body)
    turn.cached_tokens += cached
    turn.reasoning_tokens += reasoning
    return answered(number, custom_id, task_id, (200, body))
