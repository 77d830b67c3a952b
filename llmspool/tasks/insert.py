"""Writes accepted tasks, with their outbox rows."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import defstruct

from llmspool.content.objects import attach
from llmspool.db.connections import Blobs
from llmspool.db.database import Transaction, records
from llmspool.jobs.dispatch import first_dispatch
from llmspool.kafka.topics import task_queue_name
from llmspool.ordering import turns
from llmspool.outbox import store as outbox
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.view import TaskRow
from llmspool.telemetry.metrics import TASKS_ACCEPTED
from llmspool.tenants.load import count_change

# The fields of NewTask that are columns of the same name.
_COPIED = {
    "id": "uuid",
    "tenant": "text",
    "model": "text",
    "lane": "text",
    "endpoint": "text",
    "size": "int",
    "external_id": "text",
    "webhook_url": "text",
    "callback_topic": "text",
    "max_attempts": "int",
    "timeout_ms": "int",
    "input_estimate": "int",
    "max_tokens": "int",
    "deadline": "timestamptz",
    "ordering_key": "text",
    "traceparent": "text",
    "batch_id": "uuid",
}
_PASSED_ON = _COPIED | {"not_before": "timestamptz", "in_thread": "bool", "dismiss_failure": "bool", "origin": "json"}
_GIVEN = _PASSED_ON | {"has_references": "bool", "key_hash": "text", "callback": "text", "object": "text"}
_passed_on = attrgetter(*_PASSED_ON)
_Record = defstruct(
    "_Record", [(name, Any, False if kind == "bool" else None) for name, kind in _GIVEN.items()], omit_defaults=True
)
_COLUMNS = ", ".join(_COPIED)
_INSERT = f"""
    WITH given AS (
        SELECT * FROM ROWS FROM (
            json_to_recordset(%(tasks)s) AS ({", ".join(map(" ".join, _GIVEN.items()))}),
            unnest(%(bodies)b::bytea[]), unnest(%(metadata)b::bytea[])
        ) AS given ({", ".join(_GIVEN)}, body, metadata)
    ), tasks AS (
        INSERT INTO llmspool.tasks
            ({_COLUMNS}, in_thread, dismiss_failure, has_references, due_at, held, position, waiting_reason)
        SELECT {_COLUMNS}, in_thread IS TRUE, dismiss_failure IS TRUE, has_references IS TRUE,
            greatest(now(), not_before), ordering_key IS NOT NULL,
            CASE WHEN ordering_key IS NOT NULL THEN nextval('llmspool.positions') END,
            CASE WHEN ordering_key IS NOT NULL THEN '{turns.WAITING_REASON}'
                WHEN not_before > now() THEN 'not_before' END
        FROM given
    ), requests AS (
        INSERT INTO llmspool.task_requests (task_id, body, metadata, key_hash, origin, callback, object)
        SELECT id, body, metadata, decode(key_hash, 'hex'), origin, convert_to(callback, 'UTF8'), object FROM given
    ), counted AS ({count_change("given", 1)}), messages AS ({outbox.INSERT})
    SELECT now()
"""


class Inserted(NamedTuple):
    at: datetime
    held: set[str]  # Those that wait for their key's turn.

    def row_of(self, task: NewTask) -> TaskRow:
        """As it would be read now."""
        row = TaskRow(
            task.id, task.tenant, task.model, task.lane, self.at, task.external_id, task.metadata, task.webhook_url
        )
        row.ordering_key, row.in_thread = task.ordering_key, task.in_thread
        if task.not_before and task.not_before > self.at:
            row.waiting_reason, row.waiting_until = "not_before", task.not_before
        elif task.id in self.held:
            row.waiting_reason = turns.WAITING_REASON
        return row


async def insert_tasks(tx: Transaction, spool: Spool, tasks: Sequence[NewTask]) -> Inserted:
    """One statement, unless some have an ordering key or are in the content store."""
    attached = await attach(tx, (task.stored_as for task in tasks))
    ordered = {task.id: turns.Key(task.ordering_key, task.tenant) for task in tasks if task.ordering_key}
    free = await turns.lock_turns(tx, ordered.values()) if ordered else []
    pairs = Counter([(task.lane, task.model) for task in tasks])
    queues = {pair: spool.topics.by_name[task_queue_name(*pair)] for pair in pairs}
    tx.after_commit(partial(TASKS_ACCEPTED.add, pairs.items()))
    messages = [
        first_dispatch(
            queues[task.lane, task.model], task.id, task.size, task.tenant, task.traceparent, task.not_before
        )
        for task in tasks
        if not task.ordering_key
    ]
    [(now,)] = await tx.fetch(
        _INSERT,
        {
            "tasks": records([_record(task, attached) for task in tasks]),
            "bodies": Blobs([b"" if task.stored_as in attached else task.body for task in tasks]),
            "metadata": Blobs([task.metadata for task in tasks]),
            **outbox.insert_parameters(tx, messages),
        },
        prepare=True,
    )
    return Inserted(now, ordered.keys() - await turns.give_turns(tx, spool.tasks, free))


def _record(task: NewTask, attached: set[str]) -> Any:
    record: Any = _Record(*_passed_on(task))
    if task.references:
        record.has_references = True
    if task.idempotency:
        record.key_hash = task.idempotency.key_hash.hex()
    if task.callback:
        record.callback = task.callback.dump().decode()
    if task.stored_as in attached:
        record.object = task.stored_as
    return record
