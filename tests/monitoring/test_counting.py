import psycopg
import pytest

from llmspool.jobs.end import end
from llmspool.jobs.kind import Ending
from llmspool.jobs.outcomes import Failure, HandedBack
from llmspool.telemetry.instruments import Histogram
from llmspool.telemetry.scrape import scrape
from tests.monitoring.collector import Scrape
from tests.verbs import answer, claim, lose, report, submit_tasks


async def test_only_what_is_committed_counts_and_only_once(spool):
    before = Scrape((await scrape()).decode())

    async def added(name, **labels):
        return (Scrape((await scrape()).decode())(name, **labels) or 0) - (before(name, **labels) or 0)

    first, late, handed_back, odd = await claim(spool, await submit_tasks(spool, 4))
    with pytest.raises(psycopg.errors.DivisionByZero):
        async with spool.db.transaction() as tx:
            await end(tx, spool.tasks, [Ending(first.id, "cancelled", during_call=True)])
            await tx.execute("SELECT 1 / 0")
    assert await added("tasks_ended_total") == await added("model_calls_total") == 0

    for _ in range(2):
        await report(spool, [first], answer())
        await report(spool, [handed_back], HandedBack(possibly_billed=True))
        await report(spool, [odd], Failure(error_type="some new text", error_message="", retry_in=None))
    await lose(spool)
    await report(spool, [late], answer())
    assert await added("tasks_ended_total", status="succeeded") == 2
    assert await added("tasks_ended_total", status="failed", error_type="other") == 1
    outcomes = ("succeeded", "lost", "handed_back", "failed")
    assert [await added("model_calls_total", outcome=each) for each in outcomes] == [1, 1, 1, 1]
    assert [await added("retries_total", cause=each) for each in ("lost", "handed_back")] == [1, 1]
    assert await added("possibly_billed_calls_total") == await added("possibly_billed_repeats_total") == 2


def test_a_histograms_buckets_hold_their_bounds_and_all_below():
    histogram = Histogram("test", "", bounds=(1, 10))
    histogram.observe((), [0, 1, 1.5])
    histogram.observe((), [10, 11])
    assert [(labels.get("le"), value) for _, labels, value in histogram.samples()] == [
        ("1.0", 2),
        ("10.0", 4),
        ("+Inf", 5),
        (None, 5),
        (None, 23.5),
    ]
