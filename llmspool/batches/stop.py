"""Ends what is left of a batch that was cancelled or has expired."""

from llmspool.batches.lines import Input, Line
from llmspool.batches.output import append, stopped
from llmspool.batches.turn import Turn
from llmspool.json_input import parse_model
from llmspool.spool import Spool
from llmspool.tasks.cancel import cancel_within

TURN_TASKS = 2000
TURN_LINES = 10_000


async def stop_some(spool: Spool, turn: Turn) -> None:
    """Tasks first, since they cost money; then the lines that never became one."""
    rows = await spool.db.fetch_by_index(
        f"SELECT task_id FROM llmspool.batch_lines WHERE batch_id = %(id)s AND status IS NULL LIMIT {TURN_TASKS}",
        {"id": turn.id},
    )
    if not rows and turn.taken == turn.total:
        return
    turn.overdue = turn.overdue or turn.status != "cancelling"
    unfed = []
    if not rows:
        async for number, raw in Input(spool.db, turn).lines(TURN_LINES):
            unfed.append(stopped(turn, number, parse_model(Line, raw).custom_id, None))
    turn.taken += len(unfed)
    async with spool.db.transaction() as tx:
        await append(tx, turn, unfed)
        await cancel_within(tx, spool, [task_id for (task_id,) in rows])
