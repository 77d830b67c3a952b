"""Pausing and resuming pipelines, and what workers report of them."""

from typing import Literal

from pydantic import BaseModel, Field

from llmspool.db.database import Database, Transaction
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Blocked
from llmspool.refusals import NotFound
from llmspool.spool import Spool

REPORT_HOLDS_SECONDS = 45
_FRESH = f"> now() - interval '{REPORT_HOLDS_SECONDS} seconds'"

State = Literal["running", "paused", "waiting", "stopped"]


class PipelineWait(BaseModel):
    reason: str = Field(
        description="An open set: `tenant_cap`, `no_tenant`, `not_allowed`, `no_source`, `kafka_rights`, `kafka`, "
        "`schema_registry`, `object_store`, `error`.",
        examples=["tenant_cap"],
    )
    message: str = Field(examples=["The tenant support is at its cap on unfinished tasks."])


class PipelineOverview(BaseModel):
    name: str = Field(examples=["triage"])
    state: State = Field(description="`stopped`: no worker reads it.")
    waiting: PipelineWait | None
    tenant: str = Field(examples=["support"])
    source: str = Field(examples=["support.tickets"])
    group: str = Field(examples=["llm.pipeline.triage"])
    outputs: list[str] = Field(examples=[["support.triaged", "support.urgent"]])
    lag: int = Field(description="Records still to be read, as workers last saw.", examples=[0])
    tasks: int = Field(description="Records that became tasks.", examples=[1200])
    skipped: int = Field(description="Records that were filtered out, or were repeats.", examples=[300])
    unreadable: int = Field(description="Records that became dead letters.", examples=[1])


def known_pipeline(spool: Spool, name: str) -> Pipeline:
    if name not in spool.topics.pipelines:
        raise NotFound(f"There is no such pipeline; choose one of: {', '.join(spool.topics.pipelines) or '(none)'}.")
    return spool.topics.pipelines[name]


async def set_paused(db: Database, pipeline: Pipeline, paused: bool) -> None:
    """Once this has returned, a paused pipeline makes no further task."""
    named = {"name": pipeline.name, "paused": paused}
    async with db.transaction() as tx:
        await tx.execute(
            """
            INSERT INTO llmspool.pipelines (name, paused) VALUES (%(name)s, %(paused)s)
            ON CONFLICT (name) DO UPDATE SET paused = excluded.paused
            """,
            named,
        )
        # Waits for the batches that are being stored.
        await tx.execute(
            "SELECT FROM llmspool.pipeline_marks WHERE pipeline = %(name)s ORDER BY topic_id, partition FOR UPDATE",
            named,
        )


async def read_secret(source: Database | Transaction, pipeline: Pipeline, *, unless_paused: bool) -> bytes:
    [(secret, paused)] = await source.fetch(
        "SELECT uuid_send(secret), paused FROM llmspool.pipelines WHERE name = %(name)s", {"name": pipeline.name}
    )
    if paused and unless_paused:
        raise Blocked("paused", "The pipeline is paused.")
    return bytes(secret)


async def check_not_paused(tx: Transaction, pipeline: Pipeline) -> None:
    await read_secret(tx, pipeline, unless_paused=True)


async def report(
    db: Database, pipeline: Pipeline, topic_id: str | None, blocked: Blocked | None, was: str | None
) -> None:
    """A worker that is not held up clears only the reason that it gave itself, `was`: another may still be."""
    await db.fetch(
        """
        INSERT INTO llmspool.pipelines AS old
            (name, seen_at, topic_id, waiting_reason, waiting_message, waiting_seen_at)
        SELECT %(name)s, now(), %(topic_id)s, reason, %(message)s, CASE WHEN reason IS NOT NULL THEN now() END
        FROM (SELECT %(reason)s::text) AS given (reason)
        ON CONFLICT (name) DO UPDATE SET seen_at = now(), topic_id = coalesce(excluded.topic_id, old.topic_id),
            waiting_reason = coalesce(excluded.waiting_reason, nullif(old.waiting_reason, %(was)s)),
            waiting_message = coalesce(excluded.waiting_message, old.waiting_message),
            waiting_seen_at = coalesce(excluded.waiting_seen_at, old.waiting_seen_at)
        RETURNING 1
        """,
        {
            "name": pipeline.name,
            "topic_id": topic_id,
            "reason": blocked and blocked.reason,
            "message": blocked and str(blocked),
            "was": was,
        },
    )


async def read_overview(db: Database, pipeline: Pipeline) -> PipelineOverview:
    [(paused, seen, reason, message, lag, tasks, skipped, unreadable)] = await db.fetch(
        f"""
        SELECT paused, seen_at {_FRESH}, CASE WHEN waiting_seen_at {_FRESH} THEN nullif(waiting_reason, 'paused') END,
            waiting_message, sums.*
        FROM (SELECT) AS always LEFT JOIN llmspool.pipelines ON name = %(name)s, LATERAL (
            SELECT sum(greatest(end_offset - next_offset, 0)) FILTER (WHERE mark.topic_id = pipelines.topic_id),
                sum(tasks), sum(skipped), sum(unreadable)
            FROM llmspool.pipeline_marks AS mark WHERE pipeline = %(name)s
        ) AS sums
        """,
        {"name": pipeline.name},
    )
    return PipelineOverview(
        name=pipeline.name,
        state="paused" if paused else "waiting" if reason else "running" if seen else "stopped",
        waiting=PipelineWait(reason=reason, message=message) if reason and not paused else None,
        tenant=pipeline.tenant,
        source=pipeline.source,
        group=pipeline.group,
        outputs=pipeline.outputs,
        lag=lag or 0,
        tasks=tasks or 0,
        skipped=skipped or 0,
        unreadable=unreadable or 0,
    )
