"""Diagnosis"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0005"
down_revision = "0004"

# For each table: a row's queue, and whether it is a dead letter.
JOBS = {
    "tasks": ("coalesce(lane || '.' || model, '')", "status = 'failed' AND dismissed_at IS NULL"),
    "deliveries": ("'webhooks'", "status = 'failed'"),
}
CHANGES = {"INSERT": {"NEW": 1}, "UPDATE": {"OLD": -1, "NEW": 1}, "DELETE": {"OLD": -1}}


def upgrade() -> None:
    op.create_table(
        "job_counts",
        sa.Column("queue", sa.Text(), primary_key=True),
        sa.Column("state", sa.Text(), primary_key=True),
        sa.Column("reason", sa.Text(), primary_key=True),
        sa.Column("backend", sa.Integer(), primary_key=True),
        sa.Column("count", sa.BigInteger(), nullable=False),
        schema="llmspool",
    )
    op.create_table(
        "presence",
        sa.Column("role", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("report", postgresql.JSONB(), nullable=False),
        schema="llmspool",
    )
    op.create_table(
        "diagnosis_schedule",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("state", postgresql.JSONB(), server_default="{}", nullable=False),
        schema="llmspool",
    )
    for table in JOBS:
        _keep_counts(table)
    op.create_index("attempts_by_time", "attempts", ["model", "finished_at"], schema="llmspool")


def _keep_counts(table: str) -> None:
    """Each trigger runs once for a whole statement. Creating it stops writes, so the first count is exact."""
    for event, signs in CHANGES.items():
        name = f"count_{table}_on_{event.lower()}"
        op.execute(f"""
            CREATE FUNCTION llmspool.{name}() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                {_count(table, {f"{age}_rows": sign for age, sign in signs.items()})};
                RETURN NULL;
            END $$
        """)
        op.execute(f"""
            CREATE TRIGGER {name} AFTER {event} ON llmspool.{table}
            REFERENCING {" ".join(f"{age} TABLE AS {age}_rows" for age in signs)}
            FOR EACH STATEMENT EXECUTE FUNCTION llmspool.{name}()
        """)
    op.execute(_count(table, {f"llmspool.{table}": 1}))


def _count(table: str, signs: dict[str, int]) -> str:
    queue, dead = JOBS[table]
    changes = " UNION ALL ".join(
        f"""
        SELECT {queue} AS queue, CASE
                WHEN status = 'running' THEN 'running' WHEN status = 'failed' THEN 'dead'
                WHEN NOT held THEN 'dispatched' WHEN hold_group IS NULL THEN 'awaiting_turn' ELSE 'held'
            END AS state, coalesce(error_type, waiting_reason, '') AS reason, {sign} AS change
        FROM {rows} WHERE status IN ('queued', 'running') OR ({dead})
        """
        for rows, sign in signs.items()
    )
    return f"""
        INSERT INTO llmspool.job_counts AS so_far (queue, state, reason, backend, count)
        SELECT queue, state, reason, pg_backend_pid(), sum(change) FROM ({changes}) AS changes
        GROUP BY 1, 2, 3 HAVING sum(change) <> 0
        ON CONFLICT (queue, state, reason, backend) DO UPDATE SET count = so_far.count + excluded.count
    """
