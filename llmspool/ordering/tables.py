from sqlalchemy import Column, Index, Integer, Sequence, Table, Text, Uuid, text

from llmspool.db.metadata import metadata, moment

# Drawn under the lock of the key's turn, so that within a key it is the order of acceptance.
positions = Sequence("positions", metadata=metadata)

# A key has a row only while it has unfinished tasks, or a call that is being aborted.
turns = Table(
    "turns",
    metadata,
    Column("ordering_key", Text, primary_key=True),
    Column("tenant", Text, primary_key=True),
    Column("task_id", Uuid),  # Whose turn it is, or last was.
    Column("aborted_dispatch", Integer),  # A call of that task that its worker may still be making.
    moment("free_at"),  # Null until the task has ended.
    Index("turns_by_task", "task_id"),
    Index("turns_freed", "free_at", postgresql_where=text("free_at IS NOT NULL")),
)
