"""Requeues the dead letter of an unreadable record: reads it from Kafka again, under today's config."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import NamedTuple

import orjson
from confluent_kafka import KafkaException
from msgspec.structs import replace

from llmspool.db.database import Database, Transaction, array, records
from llmspool.jobs.outcomes import Origin
from llmspool.pipelines.intake import read_terms, stow_each
from llmspool.pipelines.layout import Pipeline
from llmspool.pipelines.records import Blocked, Outcome, Record
from llmspool.pipelines.shaper import BATCH_BYTES, new_shaper
from llmspool.pipelines.sources import Rereader, blocked_by
from llmspool.refusals import Conflict, Forbidden, Refusal, Unavailable
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask
from llmspool.tasks.reading import VISIBLE
from llmspool.tasks.submit import submit_within
from llmspool.tenants.names import SYSTEM_TENANT


class Unread(NamedTuple):
    id: str
    tenant: str
    run: int
    created_at: datetime
    origin: Origin
    pipeline: str
    topic_id: str


class Revival(NamedTuple):
    tasks: list[NewTask]
    refusals: list[Refusal]


class _Undo(Exception):
    pass


async def find_unread(db: Database, tenant: str | None, ids: Sequence[str]) -> list[Unread]:
    """Those of the tasks that stand for a pipeline's record."""
    rows = await db.fetch(
        f"""
        SELECT id, tenant, run, created_at, origin::text, body
        FROM llmspool.tasks AS job JOIN llmspool.task_requests ON task_id = id
        WHERE id = ANY (%(ids)s::uuid[]) AND model IS NULL AND tenant <> '{SYSTEM_TENANT}' AND {VISIBLE}
        """,
        {"ids": array(ids), "tenant": tenant},
    )
    return [
        Unread(task_id, owner, run, created_at, Origin(**orjson.loads(origin)), **orjson.loads(pointer))
        for task_id, owner, run, created_at, origin, pointer in rows
    ]


async def revive(
    spool: Spool, letters: Sequence[Unread], model: str | None, *, dry_run: bool = False
) -> AsyncIterator[Revival]:
    """Each letter becomes the task that it stood for, with its id, or stays as it is. Yields after each batch."""
    by_source = defaultdict[tuple[str, str, str], list[Unread]](list)
    for letter in sorted(letters, key=lambda each: each.origin):
        by_source[letter.pipeline, letter.tenant, letter.topic_id].append(letter)
    for (name, tenant, _), alike in by_source.items():
        pipeline = spool.topics.pipelines.get(name)
        if pipeline is None or (pipeline.tenant, pipeline.source) != (tenant, alike[0].origin.topic):
            gone = Conflict(f"The pipeline {name} is no longer configured for that topic and tenant.")
            yield Revival([], [gone] * len(alike))
            continue
        left = len(alike)
        try:
            async for outcomes in _read_again(spool, pipeline, alike, model):
                yield await _replace(spool, outcomes, dry_run)
                left -= len(outcomes)
        except Unavailable as error:  # Other dead letters need no Kafka.
            yield Revival([], [error] * left)


async def _read_again(
    spool: Spool, pipeline: Pipeline, letters: list[Unread], model: str | None
) -> AsyncIterator[dict[Unread, NewTask | Refusal]]:
    if not spool.settings.kafka_bootstrap_servers:
        raise Unavailable("To read the record again, the API needs KAFKA_BOOTSTRAP_SERVERS.")
    terms = await read_terms(spool.db, pipeline)
    shaper = await asyncio.to_thread(new_shaper, spool, pipeline, asyncio.get_running_loop(), model)
    try:
        shaper.check(terms)
    except Blocked as error:
        yield dict.fromkeys(letters, Forbidden(str(error)))
        return
    rereader = Rereader(spool.settings, pipeline, letters[0].topic_id)

    def shape_some(origins: list[Origin]) -> list[tuple[bool, Outcome]]:
        found: list[Record | None] = rereader.read_some(origins, BATCH_BYTES)
        return [(True, shaper.shape(record, terms)) if record else (False, None) for record in found]

    try:
        while letters:
            found, outcomes = zip(*await asyncio.to_thread(shape_some, [each.origin for each in letters]), strict=True)
            verdicts = map(_verdict, found, await stow_each(spool, outcomes))
            yield dict(zip(letters, verdicts, strict=False))
            letters = letters[len(found) :]
    except KafkaException as error:
        raise blocked_by(error, pipeline) from None
    finally:
        await asyncio.to_thread(rereader.close)


def _verdict(found: bool, outcome: Outcome) -> NewTask | Refusal:
    if not found:
        return Conflict("Kafka no longer has the record. Dismiss its dead letter.")
    if outcome is None:
        return Conflict("The pipeline now passes over this record. Dismiss its dead letter.")
    return outcome if isinstance(outcome, NewTask) else Conflict(f"The record still cannot be read: {outcome.reason}")


async def _replace(spool: Spool, outcomes: dict[Unread, NewTask | Refusal], dry_run: bool) -> Revival:
    """A letter must make way before its task is submitted, so a refusal undoes the round, and the rest go again."""
    refusals = [each for each in outcomes.values() if isinstance(each, Refusal)]
    tasks = {letter: replace(each, id=letter.id) for letter, each in outcomes.items() if isinstance(each, NewTask)}
    while tasks:
        with contextlib.suppress(_Undo):
            async with spool.db.transaction() as tx:
                if (refused := await _swap(tx, spool, tasks)) or dry_run:
                    raise _Undo
        if not refused:
            break
        refusals += refused.values()
        tasks = {letter: task for letter, task in tasks.items() if letter not in refused}
    return Revival(list(tasks.values()), refusals)


async def _swap(tx: Transaction, spool: Spool, tasks: dict[Unread, NewTask]) -> dict[Unread, Refusal]:
    rows = await tx.fetch(
        """
        WITH gone AS (
            DELETE FROM llmspool.tasks WHERE id = ANY (ARRAY(
                SELECT id FROM llmspool.tasks WHERE id = ANY (%(ids)s::uuid[]) AND model IS NULL ORDER BY id FOR UPDATE
            )) RETURNING id
        )
        DELETE FROM llmspool.task_requests WHERE task_id = ANY (ARRAY(SELECT id FROM gone)) RETURNING task_id
        """,
        {"ids": array(letter.id for letter in tasks)},
    )
    if len(gone := {task_id for (task_id,) in rows}) < len(tasks):
        return {letter: Conflict("The task is no longer a dead letter.") for letter in tasks if letter.id not in gone}
    refused: dict[Unread, Refusal] = {}
    for letter, verdict in zip(tasks, await submit_within(tx, spool, [[each] for each in tasks.values()]), strict=True):
        if isinstance(verdict, Refusal):
            refused[letter] = verdict
        elif verdict[0] != letter.id:
            refused[letter] = Conflict(f"A repeat of the record has become the task {verdict[0]}.")
    await tx.execute(
        """
        UPDATE llmspool.tasks AS job SET run = given.run + 1, created_at = given.created_at
        FROM json_to_recordset(%(letters)s) AS given (id uuid, run int, created_at timestamptz) WHERE job.id = given.id
        """,
        {"letters": records({"id": each.id, "run": each.run, "created_at": each.created_at} for each in tasks)},
    )
    return refused
