from typing import Any

from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, Double, Index, Integer, Table, Text, Uuid, text
from sqlalchemy.schema import SchemaItem

from llmspool.db.metadata import metadata, moment


def counter(name: str, start: int = 0) -> Column[Any]:
    return Column(name, Integer, nullable=False, server_default=str(start))


def flag(name: str) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default="false")


def job_columns(table: str) -> list[SchemaItem]:
    return [
        Column("id", Uuid, primary_key=True),
        moment("created_at", default_now=True),
        moment("due_at", default_now=True),  # Of the latest dispatch.
        moment("started_at"),
        moment("claimed_at"),
        moment("lease_until"),
        moment("finished_at"),
        Column("claim_token", BigInteger),
        counter("run", 1),
        counter("dispatch", 1),
        counter("attempts"),
        counter("failures"),  # The attempts that count against the limit.
        counter("losses"),
        counter("throttles"),
        Column("size", Integer, nullable=False),  # Bytes that a worker loads to make the call.
        flag("held"),  # Queued, with no live dispatch.
        Column("tenant", Text, nullable=False),
        Column("status", Text, nullable=False, server_default="queued"),
        Column("waiting_reason", Text),
        Column("hold_group", Text),
        Column("worker", Text),
        Column("error_type", Text),
        Column("error_message", Text),
        Column("traceparent", Text),
        CheckConstraint("status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", "known_status"),
        CheckConstraint("(status = 'running') = (lease_until IS NOT NULL)", "leased_while_running"),
        CheckConstraint("(status IN ('queued', 'running')) = (finished_at IS NULL)", "finished_once_ended"),
        CheckConstraint("(status = 'failed') = (error_type IS NOT NULL)", "error_once_failed"),
        CheckConstraint("status = 'queued' OR NOT held", "held_while_queued"),
        CheckConstraint("failures + losses <= attempts", "attempts_add_up"),
        Index(f"{table}_by_status", "status", "tenant", "id"),
        Index(f"{table}_held", "hold_group", "id", postgresql_where=text("held")),
        Index(f"{table}_released", "hold_group", postgresql_where=text("hold_group IS NOT NULL AND NOT held")),
    ]


# Rows that hang off a job have no foreign key, which would cost a look-up and a row lock for each.
# They are written only while the job's row is locked.
attempts = Table(
    "attempts",
    metadata,
    Column("job_id", Uuid, primary_key=True),
    Column("dispatch", Integer, primary_key=True),  # A dispatch leads to one call at most.
    Column("run", Integer, nullable=False),
    Column("number", Integer, nullable=False),
    Column("http_status", Integer),
    moment("started_at", nullable=False),
    moment("finished_at", nullable=False),
    Column("kafka_offset", BigInteger),
    Column("cost", Double),
    Column("possible_cost", Double),  # The most that it cost, where that is not known.
    Column("kafka_partition", Integer),
    Column("input_tokens", Integer),
    Column("output_tokens", Integer),
    flag("possibly_billed"),
    Column("outcome", Text, nullable=False),
    Column("worker", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("kafka_topic", Text),
    Column("model", Text),
    Column("error_type", Text),
    Column("error_message", Text),
    CheckConstraint("outcome IN ('succeeded', 'failed', 'lost', 'handed_back', 'aborted')", "known_outcome"),
)
