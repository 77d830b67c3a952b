from sqlalchemy import Column, Index, Table, Text

from llmspool.db.metadata import metadata, moment

# Objects that no task points to: about to be uploaded, or left by an erased task.
loose_objects = Table(
    "loose_objects",
    metadata,
    Column("name", Text, primary_key=True),
    moment("delete_at", nullable=False),
    Index("loose_objects_due", "delete_at"),
)
