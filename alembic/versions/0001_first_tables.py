"""Tasks, deliveries, attempts, the outbox and tenants"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("job_id", sa.Uuid(), nullable=False),
        sa.Column("dispatch", sa.Integer(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("http_status", sa.Integer(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kafka_offset", sa.BigInteger(), nullable=True),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("possible_cost", sa.Double(), nullable=True),
        sa.Column("kafka_partition", sa.Integer(), nullable=True),
        sa.Column("input_tokens", sa.Integer(), nullable=True),
        sa.Column("output_tokens", sa.Integer(), nullable=True),
        sa.Column("possibly_billed", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("kafka_topic", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("error_type", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "outcome IN ('succeeded', 'failed', 'lost', 'handed_back', 'aborted')", name=op.f("attempts_known_outcome")
        ),
        sa.PrimaryKeyConstraint("job_id", "dispatch"),
        schema="llmspool",
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("claim_token", sa.BigInteger(), nullable=True),
        sa.Column("run", sa.Integer(), server_default="1", nullable=False),
        sa.Column("dispatch", sa.Integer(), server_default="1", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("losses", sa.Integer(), server_default="0", nullable=False),
        sa.Column("throttles", sa.Integer(), server_default="0", nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("held", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default="queued", nullable=False),
        sa.Column("waiting_reason", sa.Text(), nullable=True),
        sa.Column("hold_group", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("error_type", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("task_id", sa.Uuid(), nullable=True),
        sa.Column("event_type", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.CheckConstraint("(status = 'failed') = (error_type IS NOT NULL)", name=op.f("deliveries_error_once_failed")),
        sa.CheckConstraint(
            "(status = 'running') = (lease_until IS NOT NULL)", name=op.f("deliveries_leased_while_running")
        ),
        sa.CheckConstraint(
            "(status IN ('queued', 'running')) = (finished_at IS NULL)", name=op.f("deliveries_finished_once_ended")
        ),
        sa.CheckConstraint("status = 'queued' OR NOT held", name=op.f("deliveries_held_while_queued")),
        sa.CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name=op.f("deliveries_known_status")
        ),
        sa.CheckConstraint("failures + losses <= attempts", name=op.f("deliveries_attempts_add_up")),
        sa.PrimaryKeyConstraint("id"),
        schema="llmspool",
    )
    op.create_index("deliveries_by_status", "deliveries", ["status", "tenant", "id"], unique=False, schema="llmspool")
    op.create_index("deliveries_by_task", "deliveries", ["task_id"], unique=False, schema="llmspool")
    op.create_index("deliveries_by_time", "deliveries", ["tenant", "created_at", "id"], unique=False, schema="llmspool")
    op.create_index(
        "deliveries_dispatched",
        "deliveries",
        ["due_at"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("status = 'queued' AND NOT held"),
    )
    op.create_index(
        "deliveries_held",
        "deliveries",
        ["hold_group", "id"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("held"),
    )
    op.create_index(
        "deliveries_released",
        "deliveries",
        ["hold_group"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("hold_group IS NOT NULL AND NOT held"),
    )
    op.create_table(
        "delivery_events",
        sa.Column("delivery_id", sa.Uuid(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("delivery_id"),
        schema="llmspool",
    )
    op.create_table(
        "heartbeat",
        sa.Column("only_row", sa.Boolean(), nullable=False),
        sa.Column("beat_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("only_row"),
        schema="llmspool",
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key_hash", sa.LargeBinary(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("key_hash"),
        schema="llmspool",
    )
    op.create_index(
        "idempotency_keys_expiring",
        "idempotency_keys",
        ["expires_at"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("expires_at IS NOT NULL"),
    )
    op.create_table(
        "model_states",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", postgresql.JSONB(astext_type=sa.Text()), server_default="{}", nullable=False),
        sa.PrimaryKeyConstraint("name"),
        schema="llmspool",
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("headers", postgresql.JSON(astext_type=sa.Text()), nullable=True),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Column("refusals", sa.Integer(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("due_at", "id"),
        schema="llmspool",
    )
    op.create_table(
        "task_requests",
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("metadata", sa.LargeBinary(), nullable=False),
        sa.Column("key_hash", sa.LargeBinary(), nullable=True),
        sa.Column("repair", sa.LargeBinary(), nullable=True),
        sa.Column("origin", postgresql.JSON(astext_type=sa.Text()), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("task_id"),
        schema="llmspool",
    )
    op.create_table(
        "task_results",
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=False),
        sa.Column("response", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("task_id"),
        schema="llmspool",
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("claim_token", sa.BigInteger(), nullable=True),
        sa.Column("run", sa.Integer(), server_default="1", nullable=False),
        sa.Column("dispatch", sa.Integer(), server_default="1", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("losses", sa.Integer(), server_default="0", nullable=False),
        sa.Column("throttles", sa.Integer(), server_default="0", nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("held", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default="queued", nullable=False),
        sa.Column("waiting_reason", sa.Text(), nullable=True),
        sa.Column("hold_group", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("error_type", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("endpoint", sa.Text(), server_default="chat", nullable=False),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("webhook_url", sa.Text(), nullable=True),
        sa.Column("max_attempts", sa.Integer(), nullable=True),
        sa.Column("timeout_ms", sa.Integer(), nullable=True),
        sa.Column("input_estimate", sa.Integer(), server_default="0", nullable=False),
        sa.Column("max_tokens", sa.Integer(), nullable=True),
        sa.Column("called_model", sa.Text(), nullable=True),
        sa.Column("reserved_cost", sa.Double(), nullable=True),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=True),
        sa.Column("dismissed_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("(status = 'failed') = (error_type IS NOT NULL)", name=op.f("tasks_error_once_failed")),
        sa.CheckConstraint("(status = 'running') = (lease_until IS NOT NULL)", name=op.f("tasks_leased_while_running")),
        sa.CheckConstraint(
            "(status IN ('queued', 'running')) = (finished_at IS NULL)", name=op.f("tasks_finished_once_ended")
        ),
        sa.CheckConstraint("dismissed_at IS NULL OR status = 'failed'", name=op.f("tasks_dismissed_once_failed")),
        sa.CheckConstraint(
            "model IS NOT NULL OR error_type IS NOT DISTINCT FROM 'unreadable_message'", name=op.f("tasks_has_model")
        ),
        sa.CheckConstraint("status = 'queued' OR NOT held", name=op.f("tasks_held_while_queued")),
        sa.CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name=op.f("tasks_known_status")
        ),
        sa.CheckConstraint("failures + losses <= attempts", name=op.f("tasks_attempts_add_up")),
        sa.PrimaryKeyConstraint("id"),
        schema="llmspool",
    )
    op.create_index(
        "tasks_by_deadline",
        "tasks",
        ["deadline"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("deadline IS NOT NULL AND finished_at IS NULL"),
    )
    op.create_index(
        "tasks_by_external_id",
        "tasks",
        ["external_id", "id"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("external_id IS NOT NULL"),
    )
    op.create_index("tasks_by_status", "tasks", ["status", "tenant", "id"], unique=False, schema="llmspool")
    op.create_index(
        "tasks_dead_letters",
        "tasks",
        ["id"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("status = 'failed' AND dismissed_at IS NULL"),
    )
    op.create_index(
        "tasks_dispatched",
        "tasks",
        [sa.literal_column("((lane || '.'::text) || model)"), "due_at"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("status = 'queued' AND NOT held"),
    )
    op.create_index(
        "tasks_held", "tasks", ["hold_group", "id"], unique=False, schema="llmspool", postgresql_where=sa.text("held")
    )
    op.create_index(
        "tasks_released",
        "tasks",
        ["hold_group"],
        unique=False,
        schema="llmspool",
        postgresql_where=sa.text("hold_group IS NOT NULL AND NOT held"),
    )
    op.create_table(
        "tenants",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("max_unfinished", sa.BigInteger(), nullable=True),
        sa.Column("models", sa.ARRAY(sa.Text()), nullable=True),
        sa.Column("lanes", sa.ARRAY(sa.Text()), nullable=True),
        sa.Column("callback_topics", sa.ARRAY(sa.Text()), server_default="{}", nullable=False),
        sa.Column("model_limits", postgresql.JSONB(astext_type=sa.Text()), server_default="{}", nullable=False),
        sa.Column("spending_cap", sa.Double(), nullable=True),
        sa.Column("spending_period", sa.Text(), server_default="month", nullable=False),
        sa.Column("webhook_secret", sa.Text(), nullable=False),
        sa.Column("previous_secret", sa.Text(), nullable=True),
        sa.Column("previous_secret_expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("configured_secret_hash", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
        schema="llmspool",
    )
    op.create_table(
        "unfinished_counts",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("backend", sa.Integer(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "backend"),
        schema="llmspool",
    )
    op.create_table(
        "usage",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("backend", sa.Integer(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("possibly_billed_calls", sa.BigInteger(), nullable=False),
        sa.Column("possibly_billed_cost", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "day", "model", "backend"),
        schema="llmspool",
    )
    op.create_index("usage_by_model", "usage", ["model", "day"], unique=False, schema="llmspool")
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("from_settings", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["tenant"],
            ["llmspool.tenants.name"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
        schema="llmspool",
    )
