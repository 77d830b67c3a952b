"""The races of ordering keys, with the test playing the workers."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from llmspool.jobs.outcomes import Aborted, Failure
from llmspool.ordering.turns import give_free_turns
from llmspool.tasks.cancel import cancel
from llmspool.tasks.dead_letters import requeue
from llmspool.tasks.deadlines import end_overdue
from llmspool.tasks.erase import erase
from llmspool.tasks.reading import read_task
from llmspool.tasks.submit import submit
from tests.verbs import answer, claim, lose, new_task, report, submit_tasks

FAILURE = Failure(error_type="invalid_request", retry_in=None)


def live(spool):
    """The tasks that a worker could call or is calling, with their dispatch."""
    return [
        (str(id), n) for id, n in spool.sql("SELECT id, dispatch FROM tasks WHERE finished_at IS NULL AND NOT held")
    ]


def live_ids(spool):
    return [task_id for task_id, _ in live(spool)]


async def claim_live(spool):
    return [each for task_id, dispatch in live(spool) for each in await claim(spool, [task_id], dispatch)]


async def test_a_key_keeps_its_turn_through_retries_and_losses_and_leaves_nothing_behind(spool):
    first, second, third = await submit_tasks(spool, 3, ordering_key="k")
    assert (await read_task(spool.db, None, second)).waiting_reason == "ordering"
    assert await claim(spool, [second]) == []
    await report(spool, await claim_live(spool), Failure(error_type="timeout", retry_in=0))
    assert live_ids(spool) == [first]
    await claim_live(spool)
    await lose(spool)
    assert live_ids(spool) == [first]
    for outcome, following in ((FAILURE, [second]), (answer(), [third]), (answer(), [])):
        await report(spool, await claim_live(spool), outcome)
        assert live_ids(spool) == following
    assert spool.deployment.count("turns") == 0


async def test_a_task_submitted_as_the_last_one_ends_is_not_stranded(spool):
    keys = [f"key-{number}" for number in range(20)]
    chance = random.Random(1)

    def add(key_names):
        return submit(spool, [[new_task(spool, ordering_key=key) for key in chance.sample(key_names, len(key_names))]])

    await add(keys)
    for _ in range(15):
        jobs = live(spool)
        assert len(jobs) == len(keys)
        claims = await claim(spool, [task_id for task_id, _ in jobs], dispatch=2)
        chance.shuffle(claims)
        halves = (report(spool, claims[:10], answer()), report(spool, claims[10:], answer()))
        await asyncio.gather(*halves, add(keys[::2]), add(keys[1::2]))


@pytest.mark.parametrize("ending", ["cancel", "erase", "deadline"])
async def test_a_task_ended_during_its_call_keeps_the_turn_until_the_call_has_stopped(spool, ending):
    first, second = await submit_tasks(spool, 2, ordering_key="k")
    call = await claim_live(spool)
    if ending == "deadline":
        spool.sql("UPDATE tasks SET deadline = now() WHERE id = %s", first)
        await end_overdue(spool)
    else:
        await {"cancel": cancel, "erase": erase}[ending](spool, None, first)
    await submit_tasks(spool, ordering_key="k")
    await give_free_turns(spool.db, spool.tasks)
    assert live(spool) == []
    await report(spool, call, Aborted())
    await give_free_turns(spool.db, spool.tasks)
    assert live_ids(spool) == [second]


async def test_a_late_answer_leaves_the_turn_with_the_call_that_it_overtook(spool):
    _, second = await submit_tasks(spool, 2, ordering_key="k")
    frozen = await claim_live(spool)
    await lose(spool)
    await claim_live(spool)
    await report(spool, frozen, answer())
    await give_free_turns(spool.db, spool.tasks)
    assert live(spool) == []
    spool.sql("UPDATE turns SET free_at = now()")  # That worker never reports, and its lease runs out.
    await give_free_turns(spool.db, spool.tasks)
    assert live_ids(spool) == [second]


async def test_cancelling_or_requeueing_behind_the_turn_starts_no_second_task(spool):
    failed, running, cancelled, last = await submit_tasks(spool, 4, ordering_key="k")
    await report(spool, await claim_live(spool), FAILURE)
    call = await claim_live(spool)
    await cancel(spool, None, cancelled)
    assert (await requeue(spool, None, failed)).waiting_reason == "ordering"
    assert live_ids(spool) == [running]
    await report(spool, call, answer())
    assert live_ids(spool) == [failed]
    await report(spool, await claim_live(spool), FAILURE)
    await report(spool, await claim_live(spool), answer())
    assert (await read_task(spool.db, None, last)).status == "succeeded"
    await requeue(spool, None, failed)
    assert live_ids(spool) == [failed]


async def test_a_locked_next_task_is_neither_waited_for_nor_overtaken(spool):
    _, second, _ = await submit_tasks(spool, 3, ordering_key="k")
    call = await claim_live(spool)
    with psycopg.connect(spool.deployment.database_url) as session:
        session.execute("SELECT FROM llmspool.tasks WHERE id = %s FOR UPDATE", [second])
        await report(spool, call, answer())
        await submit_tasks(spool, ordering_key="k")
        assert live(spool) == []
    await give_free_turns(spool.db, spool.tasks)
    assert live_ids(spool) == [second]


async def test_a_task_whose_turn_has_come_still_waits_for_its_time(spool):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    await submit_tasks(spool, ordering_key="k")
    [later] = await submit_tasks(spool, ordering_key="k", not_before=tomorrow)
    await report(spool, await claim_live(spool), answer())
    task = await read_task(spool.db, None, later)
    assert task.waiting_reason == "not_before" and abs(task.waiting_until - tomorrow) < timedelta(milliseconds=1)
    assert spool.sql("SELECT due_at FROM outbox WHERE key = %s", later) == [(task.waiting_until,)]
