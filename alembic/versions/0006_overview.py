"""The console: history for its charts, its sessions, and indexes for its searches"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0006"
down_revision = "0005"

AMOUNTS = ("succeeded", "failed", "cost", "waits", "wait_seconds")
WAITS_SAMPLED = 8  # Of one tenant's calls in one statement. They stand for the rest, since each costs a look-up.
# From when the dispatch was due. The task has that time until its next dispatch, which follows the attempt's insert.
WAIT = """(
    SELECT date_part('epoch', call.started_at - due_at) FROM llmspool.tasks
    WHERE id = call.job_id AND dispatch = call.dispatch
)"""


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
    _trigger(
        "count_calls",
        "INSERT ON llmspool.attempts REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT",
        _count("(SELECT *, 1 AS sign FROM new_rows)", WAIT),
    )
    # For the rare call whose real outcome turns up after it was recorded as lost.
    _trigger(
        "recount_call",
        "UPDATE ON llmspool.attempts FOR EACH ROW",
        _count("(SELECT OLD.*, -1 AS sign UNION ALL SELECT NEW.*, 1)", "NULL::float8"),
    )
    op.execute(_count("(SELECT *, 1 AS sign FROM llmspool.attempts WHERE finished_at > now() - interval '8 d')", WAIT))


def _trigger(name: str, event: str, statement: str) -> None:
    """Its plan is kept, and may be made while there are no tasks: hence the setting."""
    op.execute(f"""
        CREATE FUNCTION llmspool.{name}() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
        BEGIN
            {statement};
            RETURN NULL;
        END $$
    """)
    op.execute(f"CREATE TRIGGER {name} AFTER {event} EXECUTE FUNCTION llmspool.{name}()")


def _count(calls: str, wait: str) -> str:
    """Webhooks' attempts have no model. The OFFSET has each wait looked up once."""
    return f"""
        INSERT INTO llmspool.call_counts AS so_far (at, tenant, backend, {", ".join(AMOUNTS)})
        SELECT to_timestamp(step * 10), tenant, pg_backend_pid(),
            sum(sign * (outcome = 'succeeded')::int), sum(sign * (outcome IN ('failed', 'lost'))::int),
            sum(sign * (coalesce(cost, 0) + coalesce(possible_cost, 0))),
            count(*) * least(count(wait), 1), count(*) * greatest(avg(wait), 0)
        FROM (
            SELECT step, tenant, outcome, cost, possible_cost, sign,
                CASE WHEN row_number() OVER (PARTITION BY step, tenant) <= {WAITS_SAMPLED} THEN {wait} END AS wait
            FROM {calls} AS call, LATERAL (SELECT floor(date_part('epoch', finished_at) / 10)) AS ended (step)
            WHERE model IS NOT NULL OFFSET 0
        ) AS calls GROUP BY step, tenant
        ON CONFLICT (at, tenant, backend) DO UPDATE
        SET {", ".join(f"{each} = so_far.{each} + excluded.{each}" for each in AMOUNTS)}
    """
