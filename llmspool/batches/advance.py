"""One turn at a batch: whatever it needs next."""

from llmspool.batches.check import check_some
from llmspool.batches.collect import collect
from llmspool.batches.feed import AT_CAP, feed, room_for_lines
from llmspool.batches.finish import finish
from llmspool.batches.stop import stop_some
from llmspool.batches.turn import Overtaken, Turn, end_turn, take_turn
from llmspool.refusals import Overloaded, Unavailable
from llmspool.runtime.loops import DATABASE_AWAY, until_database_answers
from llmspool.spool import Spool
from llmspool.telemetry import log
from llmspool.tenants.tenant import SELECT_TENANTS, Tenant, tenant_from

# A line that ends wakes its batch. One that starts does not, so a batch with lines to feed also looks by itself.
LEAST_REST = 0.1
MOST_REST = 10
REST_AT_CAP = 1
REST_AFTER_ERROR = 5


async def advance(spool: Spool, batch_id: str) -> float | None:
    """Returns the seconds until its next turn, or None if that is not this relay's concern."""
    if (turn := await take_turn(spool, batch_id)) is None:
        return None
    turn.waiting, barred = None, 0.0
    try:
        rest = await _work(spool, turn)
    except Overtaken:
        return None
    except Overloaded:
        turn.waiting, rest = AT_CAP, REST_AT_CAP
    except Unavailable:
        turn.waiting = "object_store"
        rest = barred = REST_AFTER_ERROR
    except Exception as error:  # The other batches must go on.
        log.error("a batch's turn failed", batch_id=batch_id, **log.describe(error))
        rest = barred = REST_AT_CAP if isinstance(error, DATABASE_AWAY) else REST_AFTER_ERROR
    await until_database_answers("end a batch's turn", lambda: end_turn(spool.db, turn, rest, barred_for=barred))
    return rest


async def _work(spool: Spool, turn: Turn) -> float:
    if turn.in_progress_at is None:
        await check_some(spool, turn, await _owner(spool, turn))
        return 0
    if turn.must_stop:
        await stop_some(spool, turn)
    more = await collect(spool, turn) or turn.must_stop
    rest: float = MOST_REST
    if turn.taken < turn.total and not turn.must_stop:
        tenant = await _owner(spool, turn)
        if room := await room_for_lines(spool, turn, tenant):
            ended = turn.ended
            taken = await feed(spool, turn, tenant, room)
            more = more or turn.ended > ended or (taken < room and turn.taken < turn.total)
        still = (turn.now - turn.moved_at).total_seconds()
        rest = min(max(still, LEAST_REST), REST_AT_CAP if turn.waiting else MOST_REST)
    if turn.ended == turn.total:
        async with spool.db.transaction() as tx:
            await turn.save(tx)
            await finish(tx, spool, turn)
    return 0 if more else rest


async def _owner(spool: Spool, turn: Turn) -> Tenant:
    """Afresh, so that a change to its limits binds the lines still to come."""
    [row] = await spool.db.fetch(f"{SELECT_TENANTS} WHERE name = %(name)s", {"name": turn.tenant})
    return tenant_from(row)
