from sqlalchemy import Column, Index, LargeBinary, Table, Text, Uuid, text

from llmspool.db.metadata import metadata
from llmspool.jobs.tables import job_columns

deliveries = Table(
    "deliveries",
    metadata,
    *job_columns("deliveries"),
    Column("task_id", Uuid),  # Or a batch's id.
    Column("event_type", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("receiver", Text, nullable=False),  # A digest of tenant, host and port: the group that shares a cap.
    Index("deliveries_by_time", "tenant", "created_at", "id"),
    Index("deliveries_dispatched", "due_at", postgresql_where=text("status = 'queued' AND NOT held")),
    Index("deliveries_by_task", "task_id"),
)

delivery_events = Table(
    "delivery_events",
    metadata,
    Column("delivery_id", Uuid, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)
