"""Turns a batch's next lines into tasks, only a little ahead of the workers, so that other batches get in between."""

import asyncio
from collections.abc import Sequence

from msgspec import json

from llmspool.batches.answers import refused
from llmspool.batches.ids import BATCH
from llmspool.batches.lines import Input, Line
from llmspool.batches.output import OutputLine, answered, append
from llmspool.batches.requests import admit_request
from llmspool.batches.turn import Turn
from llmspool.db.database import records
from llmspool.json_input import parse_model
from llmspool.refusals import Refusal, Unavailable
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.content import stow
from llmspool.tasks.submit import submit_within
from llmspool.tenants.load import room_of
from llmspool.tenants.tenant import Tenant

LANE = "batch"
LEAST_AHEAD = 32
MOST_AHEAD = 4000
TURN_LINES = 2000
AT_CAP = "tenant_cap"

_Fed = tuple[int, str, NewTask]  # With its line's number and custom id.


async def room_for_lines(spool: Spool, turn: Turn, tenant: Tenant) -> int:
    """The queue gets about two seconds of work, or a line for each running call if that is more."""
    [(queued, due, siblings)] = await spool.db.fetch_by_index(
        """
        SELECT count(*), count(*) FILTER (WHERE due_at <= now()),
            (SELECT count(*) FROM llmspool.batches WHERE tenant = %(tenant)s AND ended_at IS NULL)
        FROM llmspool.tasks WHERE batch_id = %(id)s AND status = 'queued'
        """,
        {"id": turn.id, "tenant": turn.tenant},
    )
    out, room = turn.taken - turn.ended, room_of(tenant, spool.settings)
    turn.waiting = AT_CAP if room <= 0 and not out else None
    ahead = min(max(LEAST_AHEAD, out - queued, round(2 * turn.lines_per_second)), MOST_AHEAD)
    if due > ahead // 2:
        return 0
    # A tenant's batches share half of its cap, and leave the rest to its other tasks.
    window = min(spool.settings.batch_window, max((room + tenant.unfinished) // 2 // siblings, 1))
    return max(min(ahead - due, window - out, room, TURN_LINES), 0)


async def feed(spool: Spool, turn: Turn, tenant: Tenant, most: int) -> int:
    """Returns the number of lines taken. The position moves in the transaction that stores their tasks."""
    fed: list[_Fed] = []
    unfit: list[OutputLine] = []
    batch_id = BATCH.public(turn.id)
    async for number, raw in Input(spool.db, turn).lines(most):
        line = parse_model(Line, raw)
        try:
            task = admit_request(spool, tenant, turn.endpoint, line.body, model=turn.model, lane=LANE)
        except Refusal as refusal:
            unfit.append(answered(number, line.custom_id, None, refused(refusal)))
            continue
        task.batch_id, task.metadata = turn.id, json.encode({"batch_id": batch_id, "custom_id": line.custom_id})
        fed.append((number, line.custom_id, task))
    fed = await _stow(spool, fed, unfit)
    turn.taken += len(fed) + len(unfit)
    turn.moved()
    async with spool.db.transaction() as tx:
        await append(tx, turn, unfit)
        if fed:
            [stored] = await submit_within(tx, spool, [[task for _, _, task in fed]])
            if isinstance(stored, Refusal):
                raise stored
            await tx.execute(
                """
                INSERT INTO llmspool.batch_lines (batch_id, task_id, line, custom_id)
                SELECT %(id)s, * FROM json_to_recordset(%(lines)s) AS given (task uuid, line int, name text)
                """,
                {
                    "id": turn.id,
                    "lines": records({"task": task.id, "line": at, "name": name} for at, name, task in fed),
                },
            )
    return len(fed) + len(unfit)


async def _stow(spool: Spool, fed: Sequence[_Fed], unfit: list[OutputLine]) -> list[_Fed]:
    """A line that refers to a missing object fails alone."""

    async def stow_line(number: int, custom_id: str, task: NewTask) -> list[_Fed]:
        try:
            return [(number, custom_id, each) for each in await stow(spool, [task])]
        except Unavailable:
            raise
        except Refusal as refusal:
            unfit.append(answered(number, custom_id, None, refused(refusal)))
            return []

    if not any(task.references or task.size > spool.stores.threshold for _, _, task in fed):
        return list(fed)
    stowed: list[_Fed] = []
    for start in range(0, len(fed), 16):
        for lines in await asyncio.gather(*(stow_line(*each) for each in fed[start : start + 16])):
            stowed += lines
    return stowed
