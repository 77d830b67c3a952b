"""Races that a plain implementation has, each forced to happen."""

import asyncio
import random
import time

import psycopg
import pytest

from app.context import Context
from llmspool.db.database import FIRST_ID, Database
from llmspool.jobs import leases
from llmspool.jobs.lost_messages import redispatch_unclaimed
from llmspool.jobs.outcomes import Failure
from llmspool.outbox.store import published_until, take_due
from llmspool.refusals import Conflict, Invalid, NotFound
from llmspool.tasks.cancel import cancel
from llmspool.tasks.reading import read_task
from llmspool.tasks.submit import submit
from relay.sweeps.expired_leases import ExpiredLeases
from tests.harness import eventually
from tests.verbs import answer, claim, lose, new_task, report, submit_tasks


def renew(spool, ids):
    return leases.renew(spool.db, spool.tasks, [(task_id, 1) for task_id in ids], 3600)


def other_session(spool):
    return psycopg.connect(spool.deployment.database_url, application_name="llmspool")


async def until_blocked(spool):
    waiting = "pg_stat_activity", "datname = current_database() AND wait_event_type = 'Lock'"
    await asyncio.to_thread(eventually, lambda: spool.deployment.count(*waiting))


async def test_batches_that_overlap_in_any_order_do_not_deadlock(spool):
    chance = random.Random(1)
    for _ in range(10):
        ids = await submit_tasks(spool, 200)
        claims = await claim(spool, ids)
        await asyncio.gather(
            *(report(spool, chance.sample(claims, k=200), answer()) for _ in range(3)),
            *(renew(spool, chance.sample(ids, k=200)) for _ in range(2)),
            claim(spool, chance.sample(ids, k=200)),
        )
    assert spool.deployment.count("task_results") == 2000


async def test_a_locked_row_neither_stalls_a_renewal_nor_looks_lost(spool):
    locked, cancelled, *rest = ids = await submit_tasks(spool, 1000)
    await claim(spool, ids)
    await cancel(spool, None, cancelled)
    with other_session(spool) as session:
        session.execute("SELECT FROM llmspool.tasks WHERE id = %s FOR UPDATE", [locked])
        assert await renew(spool, ids) == [(cancelled, 1)]
    assert spool.deployment.count("tasks", "lease_until > now() + interval '30 minutes'") == len(rest)


async def test_cancels_that_share_a_transaction_are_each_judged_alone(spool):
    queued, running, succeeded = await submit_tasks(spool, 3)
    await claim(spool, [running])
    await report(spool, await claim(spool, [succeeded]), answer())
    cancel_as = Context(spool).cancel
    with pytest.raises(NotFound):
        await cancel_as("another", queued)

    cancels = (cancel_as("default", each) for each in (queued, running, queued, succeeded, FIRST_ID))
    *cancelled, late, missing = await asyncio.gather(*cancels, return_exceptions=True)
    assert [(task.id, task.status) for task in cancelled] == [(each, "cancelled") for each in (queued, running, queued)]
    assert (type(late), type(missing)) == (Conflict, NotFound)
    assert spool.deployment.sql("SELECT job_id::text FROM attempts WHERE outcome = 'aborted'") == [(running,)]


async def test_a_locked_task_holds_up_only_its_own_cancel(spool):
    locked, free = await submit_tasks(spool, 2)
    cancel_as = Context(spool).cancel
    with other_session(spool) as session:
        session.execute("SELECT FROM llmspool.tasks WHERE id = %s FOR UPDATE", [locked])
        waiting, other = (asyncio.create_task(cancel_as("default", each)) for each in (locked, free))
        assert (await other).status == "cancelled"
        await until_blocked(spool)
    assert (await waiting).status == "cancelled"


async def test_reads_that_share_a_statement_each_get_their_own_task(spool):
    queued, small, large = await submit_tasks(spool, 3)
    await report(spool, await claim(spool, [small]), answer())
    await report(spool, await claim(spool, [large]), answer("x" * 100_000))
    read = Context(spool).read
    asked = [("default", large), (None, small), ("another", small), ("default", queued), (None, FIRST_ID)]
    found = await asyncio.gather(*(read(*each) for each in asked), return_exceptions=True)
    assert [getattr(each, "id", type(each)) for each in found] == [large, small, NotFound, queued, NotFound]
    assert len(found[0].result) > 100_000


async def test_times_are_read_in_utc_whatever_the_servers_zone(spool):
    async with spool.db.transaction() as tx:
        await tx.execute("SET LOCAL timezone = 'Asia/Kolkata'")
        [(moment,)] = await tx.fetch("SELECT timestamptz '2027-01-02 05:30'")
    assert moment.isoformat() == "2027-01-02T00:00:00+00:00"


async def test_a_claim_whose_reply_was_lost_is_found_by_its_token(spool):
    ids = await submit_tasks(spool, 3)
    await claim(spool, ids, token=7)
    assert await claim(spool, ids, token=8) == []
    assert sorted((each.id, each.attempt) for each in await claim(spool, ids, token=7)) == [(each, 1) for each in ids]


async def test_settling_twice_spends_one_attempt(spool):
    claims = await claim(spool, await submit_tasks(spool))
    for _ in range(2):
        await report(spool, claims, Failure(error_type="timeout", retry_in=5))
    assert spool.sql("SELECT dispatch, failures FROM tasks") == [(2, 1)]
    assert (spool.deployment.count("attempts"), spool.deployment.count("outbox")) == (1, 2)


async def test_a_late_answer_is_kept_and_the_call_that_replaced_it_is_on_record(spool):
    [task_id] = await submit_tasks(spool)
    first = await claim(spool, [task_id])
    await lose(spool)
    second = await claim(spool, [task_id], dispatch=2)
    await report(spool, first, answer("first"))
    assert spool.sql("SELECT outcome, possibly_billed FROM attempts ORDER BY dispatch") == [
        ("succeeded", False),
        ("aborted", True),
    ]
    await report(spool, second, answer("second"))
    assert b"first" in (await read_task(spool.db, None, task_id)).result


async def test_after_an_outage_the_sweep_waits_out_a_lease_of_its_own_writes(spool, monkeypatch):
    await claim(spool, await submit_tasks(spool))
    spool.sql("UPDATE tasks SET lease_until = now() - interval '1 hour'")
    sweep, clock = ExpiredLeases(spool), [time.monotonic()]
    monkeypatch.setattr("relay.sweeps.expired_leases.monotonic", lambda: clock[0])

    async def sweep_each_second(seconds):
        for _ in range(seconds):
            clock[0] += 1
            await sweep.sweep()
        return spool.sql("SELECT status FROM tasks")[0][0]

    assert await sweep_each_second(14) == "running"
    spool.sql("ALTER TABLE heartbeat RENAME TO away")
    with pytest.raises(psycopg.Error):
        await sweep.sweep()
    spool.sql("ALTER TABLE away RENAME TO heartbeat")
    assert await sweep_each_second(14) == "running"
    clock[0] += 60  # The sweeper was frozen, and cannot know what happened meanwhile.
    assert await sweep_each_second(14) == "running"
    assert await sweep_each_second(3) == "queued"


async def test_a_frozen_relay_loses_its_locks(spool):
    await submit_tasks(spool, 5)
    frozen = Database(spool.settings.model_copy(update={"database_timeout_seconds": 1}))
    with pytest.raises(psycopg.Error):
        async with frozen.transaction() as tx:
            assert len(await take_due(tx, 10)) == 5
            # This blocks the event loop, as SIGSTOP would: only the server can end the transaction.
            eventually(lambda: len(spool.sql("SELECT FROM outbox FOR UPDATE SKIP LOCKED")) == 5)
    assert spool.deployment.count("outbox") == 5
    await frozen.aclose()


async def test_an_outbox_row_that_commits_late_is_neither_skipped_nor_taken_for_lost(spool):
    topic = spool.deployment.jobs_topic
    with other_session(spool) as slow:
        [(due_at,)] = slow.execute(
            "INSERT INTO llmspool.outbox (topic, key, payload) VALUES (%s, 'slow', '') RETURNING due_at", [topic]
        )
        await submit_tasks(spool)
        async with spool.db.transaction() as tx:
            assert len(await take_due(tx, 10)) == 1
        assert await published_until(spool.db, [topic]) <= due_at
    assert await published_until(spool.db, [topic]) == due_at
    async with spool.db.transaction() as tx:
        assert [row.key for row in await take_due(tx, 10)] == ["slow"]


async def test_only_what_was_published_before_the_mark_counts_as_lost(spool):
    queue = spool.tasks.queues[0]
    lost, claimed = await submit_tasks(spool, 2)
    await claim(spool, [claimed])
    spool.sql("DELETE FROM outbox")
    await submit_tasks(spool)  # Still in the outbox.
    before = await published_until(spool.db, [queue.topic])
    assert [await redispatch_unclaimed(spool.db, spool.tasks, queue, before) for _ in "12"] == [1, 0]
    assert spool.sql("SELECT id::text FROM tasks WHERE dispatch = 2") == [(lost,)]


async def test_the_loser_of_an_idempotency_race_gets_the_winners_task(spool):
    winner, loser = (new_task(spool, idempotency_key="k") for _ in "12")
    with other_session(spool) as session:
        session.execute("LOCK llmspool.outbox")  # Stops the winner after it has taken the key.
        winning = asyncio.create_task(submit(spool, [[winner]]))
        await until_blocked(spool)
        losing = asyncio.create_task(submit(spool, [[loser]]))
        await asyncio.to_thread(eventually, lambda: spool.deployment.count("pg_locks", "NOT granted") >= 2)
    assert [task.id for [[task]] in (await winning, await losing)] == [winner.id] * 2


async def test_a_key_that_a_refused_bulk_wanted_goes_to_the_next_in_the_same_statement(spool):
    await submit_tasks(spool, idempotency_key="used")
    bulk = [new_task(spool, idempotency_key="free"), new_task(spool, prompt="Other", idempotency_key="used")]
    single = new_task(spool, prompt="Single", idempotency_key="free")
    refused, [accepted] = await submit(spool, [bulk, [single]])
    assert (type(refused), accepted.id) == (Invalid, single.id)
    assert await submit_tasks(spool, prompt="Single", idempotency_key="free") == [single.id]


@pytest.mark.parametrize(
    "change",
    ["status = 'done'", "status = 'running'", "status = 'succeeded'", "error_type = 'timeout'", "failures = 9"],
)
def test_the_schema_refuses_an_impossible_state(shared, api, change):
    task = api.submit({"status": 503, "headers": {"retry-after": "3600"}})
    api.until_waiting(task, "retry")
    with pytest.raises(psycopg.errors.CheckViolation):
        shared.sql(f"UPDATE tasks SET {change} WHERE id = %s", task["id"])
