"""Ordering keys, threads, callback topics, trace context and content outside PostgreSQL"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("CREATE SEQUENCE llmspool.positions")
    op.create_table(
        "loose_objects",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("delete_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        schema="llmspool",
    )
    op.create_index("loose_objects_due", "loose_objects", ["delete_at"], unique=False, schema="llmspool")
    op.create_table(
        "turns",
        sa.Column("ordering_key", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Uuid(), nullable=True),
        sa.Column("aborted_dispatch", sa.Integer(), nullable=True),
        sa.Column("free_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("ordering_key", "tenant"),
        schema="llmspool",
    )
    op.create_index("turns_by_task", "turns", ["task_id"], unique=False, schema="llmspool")
    op.create_index(
        "turns_freed",
        "turns",
        ["free_at"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("free_at IS NOT NULL"),
    )
    op.add_column("deliveries", sa.Column("traceparent", sa.Text(), nullable=True), schema="llmspool")
    op.add_column("task_requests", sa.Column("object", sa.Text(), nullable=True), schema="llmspool")
    op.add_column("task_requests", sa.Column("callback", sa.LargeBinary(), nullable=True), schema="llmspool")
    op.add_column("task_results", sa.Column("object", sa.Text(), nullable=True), schema="llmspool")
    op.add_column("task_results", sa.Column("object_size", sa.Integer(), nullable=True), schema="llmspool")
    op.add_column("tasks", sa.Column("traceparent", sa.Text(), nullable=True), schema="llmspool")
    op.add_column(
        "tasks", sa.Column("dismiss_failure", sa.Boolean(), server_default="false", nullable=False), schema="llmspool"
    )
    op.add_column(
        "tasks", sa.Column("has_references", sa.Boolean(), server_default="false", nullable=False), schema="llmspool"
    )
    op.add_column("tasks", sa.Column("callback_topic", sa.Text(), nullable=True), schema="llmspool")
    op.add_column("tasks", sa.Column("ordering_key", sa.Text(), nullable=True), schema="llmspool")
    op.add_column("tasks", sa.Column("position", sa.BigInteger(), nullable=True), schema="llmspool")
    op.add_column(
        "tasks", sa.Column("in_thread", sa.Boolean(), server_default="false", nullable=False), schema="llmspool"
    )
    op.add_column(
        "tasks", sa.Column("memory_tokens", sa.Integer(), server_default="0", nullable=False), schema="llmspool"
    )
    op.add_column(
        "tasks", sa.Column("memory_size", sa.Integer(), server_default="0", nullable=False), schema="llmspool"
    )
    op.create_index(
        "tasks_awaiting_turn",
        "tasks",
        [sa.literal_column("((tenant || ' '::text) || ordering_key)"), "position"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("held AND ordering_key IS NOT NULL"),
    )
    op.create_index(
        "tasks_by_key",
        "tasks",
        ["ordering_key", "tenant", "position"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("ordering_key IS NOT NULL"),
    )
    op.add_column(
        "tenants", sa.Column("buckets", sa.ARRAY(sa.Text()), server_default="{}", nullable=False), schema="llmspool"
    )
