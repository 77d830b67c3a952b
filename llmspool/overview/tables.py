from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text, Uuid, text
from sqlalchemy.dialects.postgresql import JSONB

from llmspool.db.metadata import metadata, moment
from llmspool.tasks.tables import tasks
from llmspool.tenants.tables import api_keys

# A tally of model calls by when they ended.
call_counts = Table(
    "call_counts",
    metadata,
    moment("at", primary_key=True),
    Column("tenant", Text, primary_key=True),
    Column("backend", Integer, primary_key=True),
    Column("succeeded", BigInteger, nullable=False),
    Column("failed", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Column("waits", BigInteger, nullable=False),
    Column("wait_seconds", Double, nullable=False),
)

backlog_samples = Table(
    "backlog_samples",
    metadata,
    moment("at", primary_key=True),
    Column("total", BigInteger, nullable=False),
    Column("by_tenant", JSONB, nullable=False),
)

console_sessions = Table(
    "console_sessions",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("key_id", Uuid, ForeignKey(api_keys.c.id, ondelete="CASCADE"), nullable=False),
    moment("expires_at", nullable=False),
)

# Both are partial: the first is written once for each task, and the second only for a dead letter.
Index(
    "tasks_ended_by_model",
    *tasks.c["model", "status", "tenant", "id"],
    postgresql_where=text("finished_at IS NOT NULL"),
)
Index(
    "tasks_dead_by_cause",
    *tasks.c["tenant", "error_type", "model", "id"],
    postgresql_include=["finished_at"],
    postgresql_where=text("status = 'failed' AND dismissed_at IS NULL"),
)
