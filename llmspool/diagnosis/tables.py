from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text
from sqlalchemy.dialects.postgresql import JSONB

from llmspool.db.metadata import metadata, moment
from llmspool.jobs.tables import attempts

# A tally, kept by triggers on tasks and deliveries, so that it stays right while an older release runs too.
job_counts = Table(
    "job_counts",
    metadata,
    Column("queue", Text, primary_key=True),  # Empty for unreadable messages.
    Column("state", Text, primary_key=True),  # dispatched, held, awaiting_turn, running or dead.
    Column("reason", Text, primary_key=True),  # For waiting, or the error's type.
    Column("backend", Integer, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

presence = Table(
    "presence",
    metadata,
    Column("role", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    moment("seen_at", default_now=True),
    Column("report", JSONB, nullable=False),
)

diagnosis_schedule = Table(
    "diagnosis_schedule",
    metadata,
    Column("name", Text, primary_key=True),
    moment("due_at", default_now=True),
    Column("state", JSONB, nullable=False, server_default="{}"),
)

Index("attempts_by_time", attempts.c.model, attempts.c.finished_at)
