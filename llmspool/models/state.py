"""A model's shared state. It is stored as JSON, so every field needs a default. Times are the database's."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from pydantic import BaseModel

from llmspool.db.database import Database, Transaction
from llmspool.models.allowance import Buckets, Wait
from llmspool.models.line import Line
from llmspool.models.pace import Pace


class Outage(BaseModel):
    reason: str
    message: str
    since: float
    probe_at: float
    probes: int = 0


class Notice(BaseModel):
    """Why queued tasks wait. Reading a task looks here, and takes the first that applies."""

    reason: str
    tenant: str | None = None
    until: float | None = None
    stale_at: float | None = None


class ModelState(BaseModel):
    paused: bool = False
    outage: Outage | None = None
    outage_ended_at: float = 0
    # From the provider's headers.
    stated_requests: int | None = None
    stated_tokens: int | None = None
    pace: Pace | None = None
    cap_used: float = 1  # How much of their token caps answers have lately been counted as.
    buckets: Buckets = Buckets()
    tenant_buckets: dict[str, Buckets] = {}
    line: Line = Line()
    notices: list[Notice] = []

    def standstill(self, now: float) -> Wait | None:
        """What stops every call, if anything does."""
        if self.paused:
            return Wait("paused", None)
        if self.outage:
            return Wait(self.outage.reason, self.outage.probe_at)
        if self.pace and self.pace.cool_until > now:
            return Wait("rate_limit", self.pace.cool_until)
        return None

    def post_notices(self, now: float, waits: Sequence[tuple[str | None, Wait | None]] = ()) -> None:
        """A worker with work renews its notices several times a second, so those it stops renewing lapse."""
        passing = {each.tenant: each for each in self.notices if each.stale_at and each.stale_at > now}
        for tenant, wait in waits:
            if wait:
                passing[tenant] = Notice(reason=wait.reason, tenant=tenant, until=wait.until, stale_at=now + 3)
        self.notices = sorted(passing.values(), key=lambda each: each.tenant is None)
        if stop := self.standstill(now):
            lapses = None if self.paused or self.outage else stop.until
            own = [each for each in self.notices if each.tenant]
            self.notices = [Notice(reason=stop.reason, until=stop.until, stale_at=lapses), *own]


async def lock_state(tx: Transaction, model: str) -> tuple[ModelState, float]:
    """Returns the state and the time."""
    [(state, now)] = await tx.fetch(
        """
        INSERT INTO llmspool.model_states AS model (name) VALUES (%(model)s)
        ON CONFLICT (name) DO UPDATE SET state = model.state
        RETURNING state::text, date_part('epoch', clock_timestamp())
        """,
        {"model": model},
    )
    return ModelState.model_validate_json(state), now


async def save_state(tx: Transaction, model: str, state: ModelState) -> None:
    await tx.execute(
        "UPDATE llmspool.model_states SET state = %(state)s WHERE name = %(model)s",
        {"model": model, "state": state.model_dump_json(exclude_none=True)},
    )


@contextlib.asynccontextmanager
async def changing_state(db: Database, model: str) -> AsyncIterator[tuple[Transaction, ModelState, float]]:
    async with db.transaction() as tx:
        state, now = await lock_state(tx, model)
        yield tx, state, now
        state.post_notices(now)
        await save_state(tx, model, state)
