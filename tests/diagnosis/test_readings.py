from datetime import UTC, datetime, timedelta

from llmspool.diagnosis import readings
from llmspool.jobs.holding import hold
from llmspool.jobs.outcomes import Failure
from llmspool.tasks.dead_letters import dismiss, requeue
from llmspool.tasks.erase import erase
from tests.verbs import answer, claim, report, submit_tasks


async def default_queue(spool):
    backlog = next(each for each in await readings.read_backlogs(spool) if each.queue == "default.default")
    return backlog.queued, backlog.due, backlog.running


async def dead_letters(spool):
    return [(each.model, each.error_type, each.count) for each in await readings.read_dead_letters(spool.db)]


async def test_the_counts_follow_every_change_of_state(spool, monkeypatch):
    tomorrow = datetime.now(UTC) + timedelta(1)
    ids = await submit_tasks(spool, 9)
    await submit_tasks(spool, 2, not_before=tomorrow)
    await submit_tasks(spool, 3, ordering_key="one")
    assert await default_queue(spool) == (14, 10, 0)
    assert (await readings.read_outbox(spool.db)).due == 10

    monkeypatch.setattr(readings, "MOST_COUNTED", 4)
    assert await default_queue(spool) == (14, 10, 0)
    assert 10 <= (await readings.read_outbox(spool.db)).due <= 12

    claims = await claim(spool, ids[:5])
    assert await default_queue(spool) == (9, 5, 5)
    await report(spool, claims[:3], Failure(error_type="timeout", error_message="", retry_in=None))
    await report(spool, claims[3:4], Failure(error_type="timeout", error_message="", retry_in=60))
    await report(spool, claims[4:], answer())
    assert await default_queue(spool) == (10, 5, 0)
    assert await dead_letters(spool) == [("default", "timeout", 3)]

    await dismiss(spool, None, claims[0].id)
    await requeue(spool, None, claims[1].id)
    await readings.JOB_COUNTS.fold(spool.db)
    assert await dead_letters(spool) == [("default", "timeout", 1)]
    await erase(spool, None, claims[2].id)
    assert await dead_letters(spool) == []
    assert await default_queue(spool) == (11, 6, 0)

    spool.sql("UPDATE tasks SET due_at = now() - interval '1 hour' WHERE waiting_reason = 'ordering' AND held")
    assert max(each.oldest_due_seconds for each in await readings.read_backlogs(spool)) < 3600
    spool.sql(f"UPDATE tasks SET due_at = now() - interval '1 hour' WHERE id = '{ids[-1]}'")
    assert max(each.oldest_due_seconds for each in await readings.read_backlogs(spool)) >= 3600
    assert (await readings.read_webhook_backlog(spool)).queued == await readings.count_failed_webhooks(spool.db) == 0


async def test_a_held_task_counts_as_the_oldest(spool):
    first, _ = await submit_tasks(spool, 2)
    await hold(spool.db, spool.tasks, {(first, 1): "capacity"})
    spool.sql("UPDATE tasks SET due_at = now() - interval '1 hour' WHERE held")
    assert max(each.oldest_due_seconds for each in await readings.read_backlogs(spool)) >= 3600
