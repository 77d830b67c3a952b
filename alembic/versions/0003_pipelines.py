"""Pipelines"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "pipelines",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("paused", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("secret", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("started_on", postgresql.ARRAY(sa.Text()), server_default="{}", nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True)),
        sa.Column("topic_id", sa.Text()),
        sa.Column("waiting_reason", sa.Text()),
        sa.Column("waiting_message", sa.Text()),
        sa.Column("waiting_seen_at", sa.DateTime(timezone=True)),
        schema="llmspool",
    )
    op.create_table(
        "pipeline_marks",
        sa.Column("pipeline", sa.Text(), primary_key=True),
        sa.Column("topic_id", sa.Text(), primary_key=True),
        sa.Column("partition", sa.Integer(), primary_key=True),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.Column("end_offset", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("tasks", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("skipped", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unreadable", sa.BigInteger(), server_default="0", nullable=False),
        schema="llmspool",
    )
