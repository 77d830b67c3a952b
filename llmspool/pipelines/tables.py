from sqlalchemy import BigInteger, Column, Integer, Table, Text, Uuid, text
from sqlalchemy.dialects.postgresql import ARRAY

from llmspool.db.metadata import metadata, moment
from llmspool.jobs.tables import flag

pipelines = Table(
    "pipelines",
    metadata,
    Column("name", Text, primary_key=True),
    flag("paused"),
    Column("secret", Uuid, nullable=False, server_default=text("gen_random_uuid()")),  # Keys its pseudonyms.
    Column("started_on", ARRAY(Text), nullable=False, server_default="{}"),  # The sources that `start` was applied to.
    # As workers last reported.
    moment("seen_at"),
    Column("topic_id", Text),
    Column("waiting_reason", Text),
    Column("waiting_message", Text),
    moment("waiting_seen_at"),
)

# They hold no content, and outlive the tasks.
pipeline_marks = Table(
    "pipeline_marks",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("topic_id", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("next_offset", BigInteger, nullable=False),
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("end_offset", "tasks", "skipped", "unreadable")
    ),
)
