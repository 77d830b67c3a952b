from sqlalchemy import BigInteger, Column, Identity, Integer, LargeBinary, PrimaryKeyConstraint, Table, Text
from sqlalchemy.dialects.postgresql import JSON

from llmspool.db.metadata import metadata, moment

outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger, Identity(), nullable=False),
    moment("due_at", default_now=True),
    Column("topic", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("headers", JSON),
    Column("payload", LargeBinary, nullable=False),
    Column("refusals", Integer, nullable=False, server_default="0"),
    PrimaryKeyConstraint("due_at", "id"),  # The one index also gives the order of publishing.
)
