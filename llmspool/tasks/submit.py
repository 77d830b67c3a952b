"""Stores new tasks with their outbox rows. Every way in ends here."""

from collections.abc import Sequence
from datetime import datetime

from llmspool.db.database import Transaction, records
from llmspool.jobs.dispatch import first_dispatch
from llmspool.kafka.topics import task_queue_name
from llmspool.outbox import store as outbox
from llmspool.refusals import Conflict, FieldError, Invalid, Refusal
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.idempotency import KeyUse, give_back_keys, take_keys
from llmspool.tasks.view import TaskRow, read_tasks
from llmspool.tenants.load import count_change, lock_tenants, overloaded, room_of

Group = Sequence[NewTask]  # Of one tenant, and stored all or none.

_COLUMNS = """
    id, tenant, model, lane, external_id, webhook_url, max_attempts, timeout_ms, input_estimate, max_tokens, deadline
"""
_INSERT = f"""
    WITH given AS (
        SELECT * FROM ROWS FROM (
            json_to_recordset(%(tasks)s) AS (
                id uuid, tenant text, model text, lane text, external_id text, webhook_url text, max_attempts int,
                timeout_ms int, input_estimate int, max_tokens int, deadline timestamptz, not_before timestamptz,
                key_hash text
            ),
            unnest(%(bodies)b::bytea[]), unnest(%(metadata)b::bytea[])
        ) AS given ({_COLUMNS}, not_before, key_hash, body, metadata)
    ), tasks AS (
        INSERT INTO llmspool.tasks ({_COLUMNS}, size, due_at, waiting_reason)
        SELECT {_COLUMNS}, length(body), greatest(now(), not_before), CASE WHEN not_before > now() THEN 'not_before' END
        FROM given
    ), requests AS (
        INSERT INTO llmspool.task_requests (task_id, body, metadata, key_hash)
        SELECT id, body, metadata, decode(key_hash, 'hex') FROM given
    ), counted AS ({count_change("given", 1)}), messages AS ({outbox.INSERT})
    SELECT now()
"""


async def submit(spool: Spool, groups: Sequence[Group]) -> list[list[TaskRow] | Refusal]:
    """Returns, after the commit, each group's tasks or why it was refused."""
    if not any(task.idempotency or task.near_cap for group in groups for task in group):
        async with spool.db.single_statement() as tx:
            now = await _insert(tx, spool, [task for group in groups for task in group])
        return [[_just_created(task, now) for task in group] for group in groups]

    async with spool.db.transaction() as tx:
        near_cap = {task.tenant for group in groups for task in group if task.near_cap}
        tenants = await lock_tenants(tx, near_cap) if near_cap else {}
        room = {name: room_of(tenant, spool.settings) for name, tenant in tenants.items()}
        verdicts, replayed = await _judge_all(tx, groups, room)
        fresh = [
            task
            for group, ids in zip(groups, verdicts, strict=True)
            if isinstance(ids, list)
            for task, task_id in zip(group, ids, strict=True)
            if task.id == task_id
        ]
        rows = replayed
        if fresh:
            now = await _insert(tx, spool, fresh)
            rows |= {task.id: _just_created(task, now) for task in fresh}
    return [[rows[task_id] for task_id in ids] if isinstance(ids, list) else ids for ids in verdicts]


async def _judge_all(
    tx: Transaction, groups: Sequence[Group], room: dict[str, int]
) -> tuple[list[list[str] | Refusal], dict[str, TaskRow]]:
    """Gives each group the ids of its tasks, new or earlier, and reads the earlier ones."""
    hoped: dict[bytes, KeyUse] = {}
    for group in groups:
        for task in group:
            if task.idempotency:
                hoped.setdefault(task.idempotency.key_hash, KeyUse(task.idempotency.fingerprint, task.id))
    uses = await take_keys(tx, hoped)
    taken = hoped.keys() - uses.keys()
    replayed: dict[str, TaskRow] = {}
    if uses:
        replayed = {task.id: task for task in await read_tasks(tx, (use.task_id for use in uses.values()))}
    erased = {use.task_id for use in uses.values()} - replayed.keys()

    verdicts = [_judge(group, uses, erased, room) for group in groups]
    # A refused group keeps no key, though a later group may have wanted it too.
    if unearned := [key for key in taken if uses.get(key) != hoped[key]]:
        await give_back_keys(tx, unearned)
        await take_keys(tx, {key: uses[key] for key in unearned if key in uses})
    return verdicts, replayed


def _judge(group: Group, uses: dict[bytes, KeyUse], erased: set[str], room: dict[str, int]) -> list[str] | Refusal:
    """If the group is accepted, its keys join `uses` and its new tasks take up `room`."""
    ids, added = [], dict[bytes, KeyUse]()
    for task in group:
        if task.idempotency is None:
            ids.append(task.id)
            continue
        key, fingerprint, field = task.idempotency
        use = uses.get(key) or added.setdefault(key, KeyUse(fingerprint, task.id))
        if use.fingerprint != fingerprint:
            return Invalid(FieldError(field, "was already used with a different request"))
        if use.task_id in erased:
            return Conflict(f"{field}: was used for task {use.task_id}, which has been erased")
        ids.append(use.task_id)
    if (tenant := group[0].tenant) in room:
        new = sum(task.id == task_id for task, task_id in zip(group, ids, strict=True))
        if new and new > room[tenant]:
            return overloaded(room[tenant])
        room[tenant] -= new
    uses |= added
    return ids


async def _insert(tx: Transaction, spool: Spool, tasks: Sequence[NewTask]) -> datetime:
    queues = {
        pair: spool.topics.by_name[task_queue_name(*pair)] for pair in {(task.lane, task.model) for task in tasks}
    }
    messages = [
        first_dispatch(queues[task.lane, task.model], task.id, len(task.body), task.tenant, task.not_before)
        for task in tasks
    ]
    rows = await tx.fetch(
        _INSERT,
        {
            "tasks": records(
                {
                    "id": task.id,
                    "tenant": task.tenant,
                    "model": task.model,
                    "lane": task.lane,
                    "external_id": task.external_id,
                    "webhook_url": task.webhook_url,
                    "max_attempts": task.max_attempts,
                    "timeout_ms": task.timeout_ms,
                    "input_estimate": task.input_estimate,
                    "max_tokens": task.max_tokens,
                    "not_before": task.not_before,
                    "deadline": task.deadline,
                    "key_hash": task.idempotency and task.idempotency.key_hash.hex(),
                }
                for task in tasks
            ),
            "bodies": [task.body for task in tasks],
            "metadata": [task.metadata for task in tasks],
            **outbox.insert_parameters(tx, messages),
        },
    )
    now: datetime = rows[0][0]
    return now


def _just_created(task: NewTask, now: datetime) -> TaskRow:
    row = TaskRow(task.id, task.tenant, task.model, task.lane, now, task.external_id, task.metadata, task.webhook_url)
    if task.not_before and task.not_before > now:
        return row._replace(waiting_reason="not_before", waiting_until=task.not_before)
    return row
