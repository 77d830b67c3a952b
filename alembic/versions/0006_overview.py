"""The console: history for its charts, its sessions, and indexes for its searches"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "call_counts",
        sa.Column("at", sa.DateTime(timezone=True), primary_key=True),
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("backend", sa.Integer(), primary_key=True),
        sa.Column("succeeded", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("waits", sa.BigInteger(), nullable=False),
        sa.Column("wait_seconds", sa.Double(), nullable=False),
        schema="llmspool",
    )
    op.create_table(
        "backlog_samples",
        sa.Column("at", sa.DateTime(timezone=True), primary_key=True),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.Column("by_tenant", postgresql.JSONB(), nullable=False),
        schema="llmspool",
    )
    op.create_table(
        "console_sessions",
        sa.Column("hash", sa.LargeBinary(), primary_key=True),
        sa.Column("key_id", sa.Uuid(), sa.ForeignKey("llmspool.api_keys.id", ondelete="CASCADE"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        schema="llmspool",
    )
    op.create_index(
        "tasks_ended_by_model",
        "tasks",
        ["model", "status", "tenant", "id"],
        schema="llmspool",
        postgresql_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        "tasks_dead_by_cause",
        "tasks",
        ["tenant", "error_type", "model", "id"],
        schema="llmspool",
        postgresql_include=["finished_at"],
        postgresql_where=sa.text("status = 'failed' AND dismissed_at IS NULL"),
    )
