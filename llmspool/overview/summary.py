"""The overview: of everything for an admin, and of its own work for a tenant."""

from datetime import datetime

from pydantic import BaseModel, Field

from llmspool.diagnosis import readings
from llmspool.models.overview import ModelOverview, read_overview
from llmspool.overview.series import History, read_history
from llmspool.spool import Spool
from llmspool.tenants.tenant import Tenant

OLDEST_AMONG = 1000


class Load(BaseModel):
    queued: int = Field(examples=[4200])
    oldest_seconds: float = Field(description="How long the oldest task that is due has waited.", examples=[12.5])


class Work(History, Load):
    running: int = Field(examples=[37])
    dead_letters: int = Field(examples=[2])
    currency: str = Field(examples=["USD"])


class System(BaseModel):
    workers: int = Field(examples=[2])
    slots: int = Field(description="The calls that those can make at once.", examples=[200])
    relays: int = Field(examples=[1])
    outbox: int = Field(description="Messages that are due, and not yet in Kafka.", examples=[0])
    outbox_seconds: float = Field(description="The age of the oldest of them.", examples=[0])


class ModelLoad(Load, ModelOverview):
    pass


class Overview(Work):
    system: System
    models: list[ModelLoad]


class UsableModel(BaseModel):
    """It says nothing of other tenants' use."""

    name: str
    provider_name: str
    state: str
    until: datetime | None


class TenantOverview(Work):
    models: list[UsableModel]


async def overview_of_all(spool: Spool, window: int) -> Overview:
    backlogs, outbox = await readings.read_backlogs(spool), await readings.read_outbox(spool.db)
    workers = [each for each in await readings.read_workers(spool.db) if each.alive]
    relays = await _count_relays(spool)
    load, running = _load(backlogs), sum(each.running for each in backlogs)
    unfinished = load.queued + running
    return Overview(
        **dict(await read_history(spool.db, None, window, unfinished, relays > 0 or not unfinished)),
        **dict(load),
        running=running,
        dead_letters=sum(each.count for each in await readings.read_dead_letters(spool.db)),
        currency=spool.settings.currency,
        system=System(
            workers=len(workers),
            slots=sum(each.slots for each in workers),
            relays=relays,
            outbox=outbox.due,
            outbox_seconds=outbox.oldest_due_seconds,
        ),
        models=[
            ModelLoad(
                **dict(await read_overview(spool, name)),
                **dict(_load([each for each in backlogs if each.model == name])),
            )
            for name in spool.settings.models
        ],
    )


async def overview_of_tenant(spool: Spool, tenant: Tenant, window: int) -> TenantOverview:
    own = "FROM llmspool.tasks WHERE tenant = %(tenant)s"
    async with spool.db.transaction_by_index() as tx:
        [(unfinished, running, dead_letters, oldest)] = await tx.fetch(
            f"""
            SELECT (SELECT coalesce(sum(count), 0)::bigint FROM llmspool.unfinished_counts WHERE tenant = %(tenant)s),
                (SELECT count(*) {own} AND status = 'running'),
                (SELECT count(*) {own} AND status = 'failed' AND dismissed_at IS NULL),
                greatest(date_part('epoch', now() - min(due_at)), 0)
            FROM (
                SELECT due_at, held, hold_group FROM llmspool.tasks
                WHERE (status, tenant) >= ('queued', %(tenant)s) AND (status, tenant) <= ('queued', %(tenant)s)
                ORDER BY status, tenant, id LIMIT {OLDEST_AMONG}
            ) AS earliest WHERE NOT held OR hold_group IS NOT NULL
            """,
            {"tenant": tenant.name},
        )
    still_idle = not unfinished or await _count_relays(spool) > 0
    return TenantOverview(
        **dict(await read_history(spool.db, tenant.name, window, unfinished, still_idle)),
        queued=unfinished - running,
        oldest_seconds=oldest,
        running=running,
        dead_letters=dead_letters,
        currency=spool.settings.currency,
        models=[
            UsableModel.model_validate(dict(await read_overview(spool, name)))
            for name in filter(tenant.may_use_model, spool.settings.models)
        ],
    )


def _load(backlogs: list[readings.Backlog]) -> Load:
    return Load(
        queued=sum(each.queued for each in backlogs),
        oldest_seconds=max((each.oldest_due_seconds for each in backlogs), default=0),
    )


async def _count_relays(spool: Spool) -> int:
    return sum(each.alive for each in await readings.read_relays(spool.db))
