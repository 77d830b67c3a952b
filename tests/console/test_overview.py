import json
from uuid import UUID

import pytest
from typer.testing import CliRunner

from cli.commands.status import spark
from cli.main import app
from llmspool.jobs.outcomes import Failure
from llmspool.overview.causes import read_causes
from llmspool.overview.excerpts import READ_BYTES, excerpt_of
from llmspool.overview.history import BacklogSampler, thin_history
from llmspool.overview.series import LONGEST_WINDOW, Sampled, backlogs_in, read_history
from llmspool.overview.summary import overview_of_all
from llmspool.tasks import reading
from llmspool.tasks.cancel import cancel
from llmspool.tasks.dead_letters import dismiss
from llmspool.tasks.reading import TaskFilter, list_tasks
from tests.verbs import answer, claim, lose, report, submit_tasks


async def fail(spool, ids, error_type, message="No."):
    await report(spool, await claim(spool, ids), Failure(error_type=error_type, error_message=message, retry_in=None))


async def test_calls_are_counted_with_no_relay_and_a_late_answer_corrects_them(spool):
    ids = await submit_tasks(spool, 7)
    spool.sql("UPDATE tasks SET due_at = now() - interval '1000 s'")
    paid = answer()
    paid.cost = 0.25
    await report(spool, await claim(spool, ids[:3]), paid)
    await fail(spool, ids[3:4], "timeout")
    late = await claim(spool, ids[4:5])
    await lose(spool)
    await claim(spool, ids[5:6])

    overview = await overview_of_all(spool, 900)
    assert (overview.queued, overview.running, overview.dead_letters, overview.models[0].queued) == (2, 1, 1, 2)
    assert (overview.totals.succeeded, overview.totals.failed, overview.totals.cost) == (3, 2, 0.75)
    assert 1000 <= overview.totals.wait_seconds < 1100 and overview.oldest_seconds >= 1000
    assert [point.backlog for point in overview.series] == [None] * 90 + [3]

    await report(spool, late, paid)
    history = await read_history(spool.db, "default", 3600, 0, False)
    assert (history.totals.succeeded, history.totals.failed, history.totals.cost) == (4, 1, 1)
    assert sum(point.succeeded for point in history.series) == 4
    assert (await read_history(spool.db, "another", 3600, 0, False)).totals.succeeded == 0


async def test_thinning_keeps_the_totals_and_an_idle_stack_writes_nothing(spool):
    spool.sql(
        """
        INSERT INTO call_counts
        SELECT date_bin('5 min', now() - age, '2020-01-01Z') + n * interval '10 s', 'default', backend, 1, 0, 0, 1, 2
        FROM unnest('{1 h, 1 day, 9 days}'::interval[]) AS age, generate_series(0, 29) AS n,
            generate_series(1, 2) AS backend
        """
    )
    spool.sql(
        """
        INSERT INTO backlog_samples SELECT at, 100 - abs(row_number() OVER (ORDER BY at) - 10), '{}'
        FROM call_counts WHERE backend = 1 AND now() - at BETWEEN '3 h' AND '2 days'
        """
    )
    before = await read_history(spool.db, None, LONGEST_WINDOW, 0, True)
    assert not await thin_history(spool.db)
    assert (await read_history(spool.db, None, LONGEST_WINDOW, 0, True)).totals == before.totals
    assert (before.totals.succeeded, before.totals.wait_seconds) == (120, 2)
    assert spool.deployment.count("call_counts") == 30 + 1
    assert sorted(spool.sql("DELETE FROM backlog_samples RETURNING total")) == [(80,), (91,), (100,)]

    sampler = BacklogSampler(spool.db)
    await sampler.sample()
    spool.sql("UPDATE backlog_samples SET at = at - interval '9 days'")
    await sampler.sample()
    await thin_history(spool.db)
    assert spool.sql("SELECT total, at < now() - interval '8 days' FROM backlog_samples") == [(0, True)]
    assert {point.backlog for point in (await overview_of_all(spool, 900)).series} == {0}

    await submit_tasks(spool, 2)  # With no relay, nobody knows since when there has been a backlog.
    assert (await overview_of_all(spool, 900)).series[0].backlog is None
    await sampler.sample()
    assert spool.sql("SELECT total, by_tenant FROM backlog_samples ORDER BY at")[-1] == (2, {"default": 2})


def test_a_step_with_no_sample_is_a_gap_unless_both_sides_were_idle():
    idle, busy = (0, True, True), (5, False, False)
    samples = [Sampled(step, *kind) for step, kind in {1: idle, 3: idle, 4: busy, 6: idle, 8: busy, 9: idle}.items()]
    assert backlogs_in(range(11), samples, True) == [None, 0, 0, 0, 5, None, 0, None, 5, 0, 0]
    assert backlogs_in([10], samples, False) == [None]


async def test_dead_letters_are_grouped_and_a_models_tasks_are_found_in_any_state(spool, monkeypatch):
    ids = await submit_tasks(spool, 12)
    await fail(spool, ids[:2], "timeout", "Older.")
    await fail(spool, ids[2:4], "timeout", "Newer.")
    await fail(spool, ids[4:6], "context_length")
    spool.sql("UPDATE tasks SET model = 'other' WHERE id = ANY (%s::uuid[])", [ids[3], ids[10]])
    await dismiss(spool, None, ids[5])
    await report(spool, await claim(spool, ids[6:7]), answer())
    await claim(spool, ids[7:8])
    await cancel(spool, None, ids[8])

    causes = await read_causes(spool.db, None)
    assert [(each.error_type, each.model, each.count, each.example) for each in causes.data] == [
        ("timeout", "default", 3, "Newer."),
        ("context_length", "default", 1, "No."),
        ("timeout", "other", 1, "Newer."),
    ]
    assert (causes.total, (await read_causes(spool.db, "another")).total) == (5, 0)

    async def listed(viewer=None, **wanted):
        found, cursor = [], None
        while cursor is not False:
            page = await list_tasks(spool.db, viewer, TaskFilter(**wanted), cursor, 3)
            found, cursor = found + [task.id for task in page.tasks], bool(page.next) and UUID(page.next)
        return found[::-1]

    for short_queue in (reading.SHORT_QUEUE, 0):  # Each way of finding the queued.
        monkeypatch.setattr(reading, "SHORT_QUEUE", short_queue)
        assert await listed(model="other") == [ids[3], ids[10]]
        assert await listed(model="default") == [each for each in ids if each not in (ids[3], ids[10])]
        assert await listed(model="default", status="queued") == [ids[9], ids[11]]
        assert await listed(model="other", status="failed") == [ids[3]]
        assert await listed("another", model="other") == await listed(tenant="another", model="other") == []
    ordered = await submit_tasks(spool, 2, ordering_key="k")  # The second is held.
    monkeypatch.undo()
    assert await listed(model="default", status="queued") == [ids[9], ids[11], *ordered]


@pytest.mark.parametrize(
    ("messages", "excerpt"),
    [
        ([("system", "Be brief."), ("user", "First"), ("user", "Two\n lines"), ("assistant", "So")], "Two lines"),
        ([("user", [{"type": "text", "text": "See"}, {"type": "image_url", "url": "A" * 50_000}])], "See [image_url]"),
        ([("system", "你" * 50_000), ("user", "Out of reach")], "你" * 200),
        *(([("user", "x" * shift + "\x01" * 50_000)], ("x" * shift + "\x01" * 200)[:200]) for shift in range(6)),
    ],
    ids=lambda value: len(value),
)
def test_an_excerpt_survives_any_cut(messages, excerpt):
    body = {"messages": [{"role": role, "content": content} for role, content in messages]}
    assert excerpt_of(json.dumps(body, ensure_ascii=False).encode()[:READ_BYTES]) == excerpt


def test_an_unreadable_message_is_its_own_excerpt():
    assert [excerpt_of(each) for each in (b"\xffnot json", b"[1]", b'{"messages": [1]}')] == [
        "not json",
        "[1]",
        '{"messages": [1]}',
    ]


def test_status(shared, api):
    api.run({"status": 400})
    env = {"LLMSPOOL_URL": str(api.base_url), "LLMSPOOL_ADMIN_KEY": shared.admin_key}
    overview = json.loads(CliRunner().invoke(app, ["status", "--json", "--window", "3600"], env=env).stdout)
    assert (overview["step_seconds"], overview["system"]["workers"], overview["system"]["relays"]) == (60, 1, 1)
    lines = [" ".join(line.split()) for line in CliRunner().invoke(app, ["status"], env=env).stdout.splitlines()]
    assert {f"Dead letters {overview['dead_letters']}", "Workers 1", "LAST 15 MIN"} <= set(lines)
    assert any(line.startswith("default ready") for line in lines) and "No worker is running." not in lines
    assert spark([0, None, 0.01, 50, 100]) == "▁?▂▅█"
