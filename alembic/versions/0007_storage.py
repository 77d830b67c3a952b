"""Storage: quicker compression, and earlier vacuuming"""

from alembic import op

revision = "0007"
down_revision = "0006"

CONTENT = {
    "task_requests": ["body"],
    "task_results": ["result", "response"],
    "delivery_events": ["body"],
    "outbox": ["payload"],
}


def upgrade() -> None:
    # Each job leaves dead index entries under `queued` and `running`, which the sweeps walk until a vacuum.
    for table in ("tasks", "deliveries"):
        op.execute(f"ALTER TABLE llmspool.{table} SET (autovacuum_vacuum_scale_factor = 0.02)")
    # The default method takes longer than all the rest of a large task. What is stored already stays as it is.
    changes = "".join(
        f"ALTER TABLE llmspool.{table} ALTER {column} SET COMPRESSION lz4;"
        for table, columns in CONTENT.items()
        for column in columns
    )
    op.execute(f"""
        DO $$ BEGIN
            IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
                EXECUTE '{changes}';
            END IF;
        END $$
    """)
