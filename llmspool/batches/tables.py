from typing import Any

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text, Uuid, text
from sqlalchemy.dialects.postgresql import ARRAY

from llmspool.db.metadata import metadata, moment
from llmspool.jobs.tables import counter, flag


def _amount(name: str) -> Column[Any]:
    return Column(name, BigInteger, nullable=False, server_default="0")


files = Table(
    "files",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("filename", Text, nullable=False),
    _amount("bytes"),
    flag("whole"),  # Until then, no client sees it.
    moment("created_at", default_now=True),
    moment("expires_at"),  # Deleting sets it. Null while a batch writes the file.
    Column("key_hash", LargeBinary, unique=True),
    Column("fingerprint", LargeBinary),
    Index("files_by_tenant", "tenant", "id"),
    Index("files_expiring", "expires_at"),
)

# Whole lines. The two files that a batch writes share one numbering, which is the cursor of its results.
file_chunks = Table(
    "file_chunks",
    metadata,
    Column("file_id", Uuid, ForeignKey(files.c.id), primary_key=True),
    Column("last_line", Integer, primary_key=True),
    Column("lines", Integer, nullable=False),
    Column("task_ids", ARRAY(Uuid)),  # Whose outcomes these are.
    Column("input_lines", ARRAY(Integer)),  # In an error file: the lines that a retry runs.
    Column("content", LargeBinary, nullable=False),
)

batches = Table(
    "batches",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("endpoint", Text, nullable=False),
    Column("input_file", Uuid, nullable=False),
    Column("output_file", Uuid, nullable=False),
    Column("error_file", Uuid, nullable=False),
    Column("completion_window", Text, nullable=False),
    Column("output_seconds", Double, nullable=False),
    Column("metadata", LargeBinary, nullable=False),
    Column("webhook_url", Text),
    Column("key_hash", LargeBinary, unique=True),
    Column("fingerprint", LargeBinary),
    Column("retry_of", Uuid, unique=True),
    Column("only_lines", LargeBinary),  # For a retry: a bit for each line of the input.
    Column("status", Text, nullable=False, server_default="validating"),
    moment("created_at", default_now=True),
    moment("expires_at"),
    moment("in_progress_at"),
    moment("cancelling_at"),
    moment("ended_at"),
    # One relay at a time works on it, and a later turn fences an earlier one.
    _amount("turn"),
    moment("busy_until", default_now=True),
    moment("due_at", default_now=True),
    # From here on, only the relay whose turn it is writes.
    Column("model", Text),
    Column("errors", LargeBinary),
    Column("waiting", Text),
    flag("overdue"),
    counter("last_line"),  # Of the input: how far it has been checked, and then how far it has been fed.
    counter("total"),
    counter("taken"),
    counter("completed"),
    counter("failed"),
    _amount("input_tokens"),
    _amount("output_tokens"),
    _amount("cached_tokens"),
    _amount("reasoning_tokens"),
    Column("cost", Double),
    # Lines ended, with the older ones fading: over about a second, and over minutes.
    Column("just_ended", Double, nullable=False, server_default="0"),
    Column("lately_ended", Double, nullable=False, server_default="0"),
    moment("moved_at", default_now=True),
    Index("batches_by_tenant", "tenant", "id"),
    Index("batches_unfinished", "input_file", postgresql_where=text("ended_at IS NULL")),
    Index("batches_ended", "ended_at"),
)

# Digests of the custom ids, until the whole input has been checked.
batch_checks = Table(
    "batch_checks",
    metadata,
    Column("batch_id", Uuid, primary_key=True),
    Column("last_line", Integer, primary_key=True),
    Column("lines", ARRAY(Integer), nullable=False),
    Column("digests", ARRAY(BigInteger), nullable=False),
)

# The lines that are tasks and are in no file yet. Workers write only here, each to its own tasks' rows.
batch_lines = Table(
    "batch_lines",
    metadata,
    Column("task_id", Uuid, primary_key=True),
    Column("batch_id", Uuid, nullable=False),
    Column("line", Integer, nullable=False),
    Column("custom_id", Text, nullable=False),
    # How the task first ended. A requeue changes nothing here.
    Column("status", Text),
    Column("error_type", Text),
    Column("error_message", Text),
    Index("batch_lines_by_status", "batch_id", "status", "line"),
)
