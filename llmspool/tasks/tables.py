from sqlalchemy import BigInteger, CheckConstraint, Column, Double, Index, Integer, LargeBinary, Table, Text, Uuid, text
from sqlalchemy.dialects.postgresql import JSON

from llmspool.db.metadata import metadata, moment
from llmspool.jobs.tables import counter, flag, job_columns

# Narrow, because it is rewritten at each change of state.
tasks = Table(
    "tasks",
    metadata,
    *job_columns("tasks"),
    Column("lane", Text, nullable=False),
    Column("model", Text),
    Column("endpoint", Text, nullable=False, server_default="chat"),
    Column("external_id", Text),
    Column("webhook_url", Text),
    Column("max_attempts", Integer),
    Column("timeout_ms", Integer),
    Column("input_estimate", Integer, nullable=False, server_default="0"),  # In tokens.
    Column("max_tokens", Integer),
    # Of the latest call, which may have gone to a fallback.
    Column("called_model", Text),
    Column("reserved_cost", Double),
    moment("deadline"),
    moment("dismissed_at"),
    flag("dismiss_failure"),  # Its owner gets the error, so it is to be no dead letter.
    flag("has_references"),
    Column("callback_topic", Text),
    Column("ordering_key", Text),
    Column("position", BigInteger),
    flag("in_thread"),
    Column("batch_id", Uuid),
    # What a thread's earlier turns have added to `input_estimate` and `size`.
    counter("memory_tokens"),
    counter("memory_size"),
    CheckConstraint("dismissed_at IS NULL OR status = 'failed'", "dismissed_once_failed"),
    CheckConstraint("model IS NOT NULL OR error_type IS NOT DISTINCT FROM 'unreadable_message'", "has_model"),
    Index(
        "tasks_dispatched",
        text("((lane || '.'::text) || model)"),
        "due_at",
        postgresql_where=text("status = 'queued' AND NOT held"),
    ),
    Index("tasks_by_deadline", "deadline", postgresql_where=text("deadline IS NOT NULL AND finished_at IS NULL")),
    Index("tasks_by_external_id", "external_id", "id", postgresql_where=text("external_id IS NOT NULL")),
    Index("tasks_by_key", "ordering_key", "tenant", "position", postgresql_where=text("ordering_key IS NOT NULL")),
    Index(
        "tasks_awaiting_turn",
        # As two columns, the planner could take `tasks_by_key` for it, and walk over all of a key's past.
        text("((tenant || ' '::text) || ordering_key)"),
        "position",
        postgresql_where=text("held AND ordering_key IS NOT NULL"),
    ),
    Index(
        "tasks_queued_by_batch",
        "batch_id",
        "due_at",
        postgresql_where=text("batch_id IS NOT NULL AND status = 'queued'"),
    ),
    Index("tasks_dead_letters", "id", postgresql_where=text("status = 'failed' AND dismissed_at IS NULL")),
)

# Content is JSON kept as bytes: jsonb would refuse NUL and reorder keys.
task_requests = Table(
    "task_requests",
    metadata,
    Column("task_id", Uuid, primary_key=True),
    Column("metadata", LargeBinary, nullable=False),
    Column("key_hash", LargeBinary),
    Column("repair", LargeBinary),  # The last answer that did not fit the schema, and why.
    Column("origin", JSON),  # The Kafka message that the task was made from.
    Column("body", LargeBinary, nullable=False),
    Column("object", Text),  # In the content store. The body is then empty.
    Column("callback", LargeBinary),
)

task_results = Table(
    "task_results",
    metadata,
    Column("task_id", Uuid, primary_key=True),  # A second answer cannot be stored.
    Column("result", LargeBinary, nullable=False),
    Column("response", LargeBinary, nullable=False),  # As the provider sent it.
    Column("object", Text),  # In the content store. Both of the above are then empty.
    Column("object_size", Integer),  # Of the result.
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key_hash", LargeBinary, primary_key=True),  # Of the tenant and its key.
    Column("fingerprint", LargeBinary, nullable=False),
    Column("task_id", Uuid, nullable=False),
    moment("expires_at"),  # Set when the task is erased.
    Index("idempotency_keys_expiring", "expires_at", postgresql_where=text("expires_at IS NOT NULL")),
)
