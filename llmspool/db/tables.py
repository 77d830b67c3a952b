"""Every feature's tables, as the migrations must leave them."""

from sqlalchemy import Boolean, Column, Table

import llmspool.batches.tables
import llmspool.content.tables
import llmspool.deliveries.tables
import llmspool.diagnosis.tables
import llmspool.jobs.tables
import llmspool.models.tables
import llmspool.ordering.tables
import llmspool.outbox.tables
import llmspool.overview.tables
import llmspool.pipelines.tables
import llmspool.tasks.tables
import llmspool.tenants.tables  # noqa: F401
from llmspool.db.metadata import metadata, moment

__all__ = ["metadata"]

heartbeat = Table(
    "heartbeat", metadata, Column("only_row", Boolean, primary_key=True), moment("beat_at", nullable=False)
)
