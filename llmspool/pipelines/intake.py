"""Stores what has become of a source's records, in one transaction with the marks that say so."""

import asyncio
from collections import Counter
from collections.abc import Sequence

import orjson
from msgspec.structs import asdict
from uuid_utils import uuid7

from llmspool.db.database import Database
from llmspool.pipelines.control import check_not_paused, read_secret
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.marks import lock_marks, move_marks
from llmspool.pipelines.records import Blocked, Outcome, Record, Terms, refused
from llmspool.refusals import NotFound, Overloaded, Refusal, Unavailable
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.content import stow
from llmspool.tasks.submit import submit_within
from llmspool.tasks.unreadable import BornFailed, insert_born_failed
from llmspool.telemetry import log
from llmspool.tenants.manage import read_tenant

_STOWED_AT_ONCE = 16


async def read_terms(db: Database, pipeline: Pipeline, *, unless_paused: bool = False) -> Terms:
    secret = await read_secret(db, pipeline, unless_paused=unless_paused)
    try:
        return Terms(await read_tenant(db, pipeline.tenant), secret)
    except NotFound as error:
        raise Blocked("no_tenant", str(error)) from None


async def stow_each(spool: Spool, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """As `stow`, but a task that is refused fails alone."""
    stowed = list(outcomes)

    async def stow_one(index: int, task: NewTask) -> None:
        try:
            [stowed[index]] = await stow(spool, [task])
        except Unavailable:
            raise
        except Refusal as refusal:
            stowed[index] = refused(task, refusal)

    large = [
        (index, each)
        for index, each in enumerate(outcomes)
        if isinstance(each, NewTask) and (each.references or len(each.body) > spool.stores.threshold)
    ]
    for start in range(0, len(large), _STOWED_AT_ONCE):
        await asyncio.gather(*(stow_one(*each) for each in large[start : start + _STOWED_AT_ONCE]))
    return stowed


async def take(spool: Spool, pipeline: Pipeline, topic_id: str, shaped: Sequence[tuple[Record, Outcome]]) -> int:
    """Returns how many of the first records are dealt with: fewer than all at the tenant's cap.

    Safe to repeat, and safe for a consumer that has lost its partitions without knowing: whoever holds a mark's
    lock takes only the records from the mark on, in their order.
    """
    origins = [record.origin for record, _ in shaped]
    outcomes = await stow_each(spool, [outcome for _, outcome in shaped])
    async with spool.db.transaction() as tx:
        marks = await lock_marks(tx, pipeline, topic_id, {origin.partition for origin in origins})
        await check_not_paused(tx, pipeline)
        new = [index for index, origin in enumerate(origins) if origin.offset >= marks[origin.partition]]
        tasks = [[task] for index in new if isinstance(task := outcomes[index], NewTask)]
        verdicts = iter(await submit_within(tx, spool, tasks))

        taken, counts, failures = len(shaped), Counter[tuple[int, str]](), []
        for index in new:
            outcome, column = outcomes[index], "skipped"
            if isinstance(outcome, NewTask):
                verdict = next(verdicts)
                if isinstance(verdict, list):
                    column = "tasks" if verdict[0] == outcome.id else "skipped"
                elif isinstance(verdict, Overloaded):  # No later one has found room either.
                    taken = index
                    break
                elif not pipeline.config:  # For the others, a key that was used can only mean a repeat.
                    outcome = refused(outcome, verdict)
            if isinstance(outcome, BornFailed):
                failures.append(outcome)
                column = "unreadable"
            origin = origins[index]
            marks[origin.partition] = origin.offset + 1
            counts[origin.partition, column] += 1

        # In place of a request, and of any content: where to read it again.
        pointer = orjson.dumps({"pipeline": pipeline.name, "topic_id": topic_id})
        await insert_born_failed(
            tx, spool, {str(uuid7()): each._replace(tenant=pipeline.tenant, body=pointer) for each in failures}
        )
        await move_marks(tx, pipeline, topic_id, marks, counts)
    for each in failures:
        log.warning("a record is kept as a dead letter", pipeline=pipeline.name, **asdict(each.origin))
    return taken
