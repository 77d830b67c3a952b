from sqlalchemy import BigInteger, Column, Date, Double, Index, Integer, Table, Text
from sqlalchemy.dialects.postgresql import JSONB

from llmspool.db.metadata import metadata

model_states = Table(
    "model_states",
    metadata,
    Column("name", Text, primary_key=True),
    Column("state", JSONB, nullable=False, server_default="{}"),
)

# Like the counts of unfinished tasks, each database backend adds to rows of its own.
usage = Table(
    "usage",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("backend", Integer, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Column("possibly_billed_calls", BigInteger, nullable=False),
    Column("possibly_billed_cost", Double, nullable=False),
    Index("usage_by_model", "model", "day"),
)
