"""Each model as an admin sees it."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from llmspool.models.passage import limits_in_force
from llmspool.models.spending import period_of
from llmspool.models.state import ModelState
from llmspool.refusals import NotFound
from llmspool.settings.limits import RateLimits
from llmspool.spool import Spool


class ModelOverview(BaseModel):
    name: str = Field(examples=["deepseek"])
    provider_name: str = Field(examples=["deepseek-chat"])
    state: str = Field(description="`ready`, or the reason why its tasks wait.", examples=["ready"])
    until: datetime | None = Field(description="When that ends; for a parked model, the next probe.")
    parked_since: datetime | None
    last_error: str | None = Field(description="What the provider said to the last probe, while parked.")
    limits: RateLimits = Field(description="In force now: configured, stated by the provider, or found from 429s.")
    running: int = Field(examples=[37])
    fallbacks: list[str]
    spent: float = Field(description="In the present period, possibly billed calls included.", examples=[12.4])
    spending_cap: float | None
    spending_period: str = Field(examples=["month"])


def known_model(spool: Spool, name: str) -> str:
    if name not in spool.settings.models:
        raise NotFound(f"There is no such model; choose one of: {', '.join(spool.settings.models)}")
    return name


async def read_overview(spool: Spool, name: str) -> ModelOverview:
    model = spool.settings.models[name]
    [(stored, now, running, spent)] = await spool.db.fetch_by_index(
        """
        SELECT (SELECT state::text FROM llmspool.model_states WHERE name = %(model)s), date_part('epoch', now()),
            (SELECT count(*) FROM llmspool.tasks WHERE status = 'running' AND called_model = %(model)s),
            (SELECT sum(cost + possibly_billed_cost) FROM llmspool.usage WHERE model = %(model)s AND day >= %(since)s)
        """,
        {"model": name, "since": period_of(model, datetime.now(UTC).timestamp())[0]},
    )
    state = ModelState.model_validate_json(stored or "{}")
    notice = next((each for each in state.notices if not each.tenant and (each.stale_at or now) >= now), None)
    return ModelOverview(
        name=name,
        provider_name=model.name,
        state=notice.reason if notice else "ready",
        until=_moment(notice.until) if notice else None,
        parked_since=_moment(state.outage.since) if state.outage else None,
        last_error=state.outage.message if state.outage else None,
        limits=limits_in_force(model, state, now),
        running=running,
        fallbacks=model.fallbacks,
        spent=round(spent or 0, 9),
        spending_cap=model.spending_cap,
        spending_period=model.spending_period,
    )


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
