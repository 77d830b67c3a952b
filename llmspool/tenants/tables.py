from sqlalchemy import ARRAY, BigInteger, Column, Double, ForeignKey, Integer, LargeBinary, Table, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from llmspool.db.metadata import metadata, moment
from llmspool.jobs.tables import flag

tenants = Table(
    "tenants",
    metadata,
    Column("name", Text, primary_key=True),
    moment("created_at", default_now=True),
    Column("max_unfinished", BigInteger),
    Column("models", ARRAY(Text)),  # Null allows all, as for lanes.
    Column("lanes", ARRAY(Text)),
    Column("callback_topics", ARRAY(Text), nullable=False, server_default="{}"),
    Column("buckets", ARRAY(Text), nullable=False, server_default="{}"),
    Column("model_limits", JSONB, nullable=False, server_default="{}"),
    Column("spending_cap", Double),
    Column("spending_period", Text, nullable=False, server_default="month"),
    Column("webhook_secret", Text, nullable=False),
    Column("previous_secret", Text),
    moment("previous_secret_expires_at"),
    Column("configured_secret_hash", LargeBinary),  # Of the LLMSPOOL_WEBHOOK_SECRET last applied.
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("hash", LargeBinary, nullable=False, unique=True),
    Column("tenant", Text, ForeignKey(tenants.c.name)),  # Null for an admin key.
    Column("label", Text),
    flag("from_settings"),
    moment("created_at", default_now=True),
    moment("expires_at"),  # Revoking sets it.
)

unfinished_counts = Table(
    "unfinished_counts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("backend", Integer, primary_key=True),
    Column("count", BigInteger, nullable=False),
)
