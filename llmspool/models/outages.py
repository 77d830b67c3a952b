"""Parking a model while its provider fails, and pausing it by hand."""

from llmspool.db.database import Database
from llmspool.db.signals import Signal
from llmspool.models.state import ModelState, Outage, changing_state

LONGEST_PROBE_GAP_SECONDS = 15


async def park(db: Database, model: str, reason: str, message: str) -> ModelState:
    """No task calls the model until `unpark`."""
    async with changing_state(db, model) as (_, state, now):
        state.outage = state.outage or Outage(reason=reason, message=message, since=now, probe_at=now + 1)
    return state


async def note_still_parked(db: Database, model: str, reason: str, message: str) -> None:
    async with changing_state(db, model) as (_, state, _now):
        if state.outage:
            state.outage.reason, state.outage.message = reason, message


async def take_probe_turn(db: Database, model: str) -> tuple[ModelState, bool, float]:
    """Of all the workers, one gets each turn. Also returns the seconds until the next."""
    async with changing_state(db, model) as (_, state, now):
        if (outage := state.outage) is None:
            return state, False, 0
        if ours := outage.probe_at <= now and not state.paused:
            outage.probes += 1
            outage.probe_at = now + min(2 ** min(outage.probes, 10), LONGEST_PROBE_GAP_SECONDS)
    return state, ours, LONGEST_PROBE_GAP_SECONDS if state.paused else outage.probe_at - now


async def unpark(db: Database, model: str) -> ModelState:
    async with changing_state(db, model) as (tx, state, now):
        if state.outage:
            state.outage, state.outage_ended_at, state.notices = None, now, []
            tx.signal(Signal.MODELS_CHANGED)
    return state


async def set_paused(db: Database, model: str, paused: bool) -> None:
    """Calls in progress go on. Resuming also brings the next probe of a parked model forward."""
    async with changing_state(db, model) as (tx, state, now):
        state.paused, state.notices = paused, []
        if state.outage and not paused:
            state.outage.probe_at = now
        tx.signal(Signal.MODELS_CHANGED)
