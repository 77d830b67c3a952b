"""Decides which submissions become tasks, by idempotency key and tenant's cap. Every way in ends here."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from llmspool.db.database import Transaction
from llmspool.refusals import Conflict, Refusal
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.idempotency import KeyUse, give_back_keys, key_reused, take_keys
from llmspool.tasks.insert import Inserted, insert_tasks
from llmspool.tasks.view import TaskRow, read_tasks
from llmspool.tenants.load import lock_tenants, overloaded, room_of

Group = Sequence[NewTask]  # Of one tenant, and stored all or none.
Verdict = list[str] | Refusal  # The ids of a group's tasks, new or earlier; or why it has none.


class _Stored(NamedTuple):
    verdicts: list[Verdict]
    replayed: dict[str, TaskRow]
    inserted: Inserted | None


async def submit(spool: Spool, groups: Sequence[Group]) -> list[list[TaskRow] | Refusal]:
    """Returns, after the commit, each group's tasks or why it was refused."""
    tasks = [task for group in groups for task in group]
    if not any(task.idempotency or task.near_cap or task.ordering_key or task.stored_as for task in tasks):
        async with spool.db.single_statement() as tx:
            row_of = (await insert_tasks(tx, spool, tasks)).row_of
        return [list(map(row_of, group)) for group in groups]
    async with spool.db.transaction() as tx:
        verdicts, rows, inserted = await _store(tx, spool, groups)
    if inserted:
        rows |= {task.id: inserted.row_of(task) for task in tasks}
    return [[rows[task_id] for task_id in ids] if isinstance(ids, list) else ids for ids in verdicts]


async def submit_within(tx: Transaction, spool: Spool, groups: Sequence[Group]) -> list[Verdict]:
    """For a caller that stores its own progress with the tasks. Once in a transaction, or locks could cross."""
    return (await _store(tx, spool, groups)).verdicts


async def _store(tx: Transaction, spool: Spool, groups: Sequence[Group]) -> _Stored:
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
    return _Stored(verdicts, replayed, await insert_tasks(tx, spool, fresh) if fresh else None)


async def _judge_all(
    tx: Transaction, groups: Sequence[Group], room: dict[str, int]
) -> tuple[list[Verdict], dict[str, TaskRow]]:
    """Also reads the earlier tasks that the groups repeat."""
    hoped: dict[bytes, KeyUse] = {}
    for group in groups:
        for task in group:
            if task.idempotency:
                hoped.setdefault(task.idempotency.key_hash, KeyUse(task.idempotency.fingerprint, task.id))
    if not (hoped or room):
        return [[task.id for task in group] for group in groups], {}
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


def _judge(group: Group, uses: dict[bytes, KeyUse], erased: set[str], room: dict[str, int]) -> Verdict:
    """If the group is accepted, its keys join `uses` and its new tasks take up `room`."""
    ids, added = [], dict[bytes, KeyUse]()
    for task in group:
        if task.idempotency is None:
            ids.append(task.id)
            continue
        key, fingerprint, field = astuple(task.idempotency)
        use = uses.get(key) or added.setdefault(key, KeyUse(fingerprint, task.id))
        if use.fingerprint != fingerprint:
            return key_reused(field)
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
