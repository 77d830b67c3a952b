"""Any order of the lifecycle's verbs, with messages duplicated and lost, keeps the promises."""

import asyncio
import contextlib
import json

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from llmspool.jobs.lost_messages import redispatch_unclaimed
from llmspool.jobs.outcomes import Failure, HandedBack
from llmspool.outbox.store import published_until
from llmspool.refusals import Conflict
from llmspool.spool import Spool
from llmspool.tasks import dead_letters
from llmspool.tasks.cancel import cancel
from tests import verbs

PICK = st.integers(0, 20)
OUTCOMES = st.sampled_from(
    [
        "answer",
        Failure(error_type="timeout", retry_in=0, possibly_billed=True),
        Failure(error_type="invalid_request", retry_in=None),
        HandedBack(possibly_billed=True),
    ]
)


def one_of(items, pick):
    return items[-1 - pick % len(items)]


class Lifecycle(RuleBasedStateMachine):
    """Plays the relay, Kafka and the workers. `calls` is what the model server would have seen."""

    def __init__(self, spool, run):
        super().__init__()
        self.spool, self.run = spool, run
        self.tasks, self.messages, self.unread, self.calls, self.outcomes = [], [], [], [], {}
        self.sql("DELETE FROM llmspool.outbox RETURNING 1")

    def sql(self, statement):
        return self.run(self.spool.db.fetch(statement, {"ids": self.tasks} if "%(" in statement else None))

    @initialize(count=st.integers(1, 2))
    def submit(self, count):
        self.tasks = self.run(verbs.submit_tasks(self.spool, count, webhook_url="http://127.0.0.1:1/"))
        self.publish()

    def publish(self):
        # Sorted, since their order goes by the plan of the day, and an example must run the same each time.
        for topic, payload in sorted(self.sql("DELETE FROM llmspool.outbox RETURNING topic, payload")):
            if topic.removesuffix(".retry").endswith(".jobs"):
                self.messages.append(json.loads(payload))
                self.unread.append(self.messages[-1])

    def claim(self, message):
        claims = self.run(verbs.claim(self.spool, [message["id"]], message["dispatch"], token=len(self.calls) + 1))
        self.calls += claims
        return claims

    @rule()
    def read_a_message(self):
        self.publish()
        if self.unread:
            self.claim(self.unread.pop(0))

    @rule(pick=PICK)
    def read_a_duplicate(self, pick):
        self.claim(one_of(self.messages, pick))

    @rule()
    def lose_the_unread_messages(self):
        self.publish()
        self.unread.clear()

    @precondition(lambda self: self.calls)
    @rule(pick=PICK, outcome=OUTCOMES)
    def report_on_any_call_however_late_or_often(self, pick, outcome):
        call = one_of(self.calls, pick)
        outcome = verbs.answer(f"call {call.dispatch}") if outcome == "answer" else outcome
        self.run(verbs.report(self.spool, [call], outcome))

    @rule()
    def expire_leases(self):
        self.run(verbs.lose(self.spool))

    @rule(pick=PICK, verb=st.sampled_from([cancel, dead_letters.requeue, dead_letters.dismiss]))
    def act_as_the_owner(self, pick, verb):
        with contextlib.suppress(Conflict):
            self.run(verb(self.spool, "default", one_of(self.tasks, pick)))

    @invariant()
    def each_run_has_one_outcome_and_one_webhook(self):
        for task_id, run, status, result, webhooks in self.sql(
            """
            SELECT id, run, status, result, (SELECT count(*) FROM llmspool.deliveries WHERE task_id = tasks.id)
            FROM llmspool.tasks LEFT JOIN llmspool.task_results ON task_id = id WHERE id = ANY (%(ids)s::uuid[])
            """
        ):
            if ended := status not in ("queued", "running"):
                self.outcomes.setdefault((task_id, run), (status, result))
            assert self.outcomes.get((task_id, run), (status, None)) == (status, result)
            assert (status == "succeeded") == (result is not None)
            assert webhooks == run - 1 + ended

    @invariant()
    def each_call_has_its_own_dispatch_and_is_running_or_on_record(self):
        known = self.sql(
            """
            SELECT job_id, dispatch FROM llmspool.attempts WHERE job_id = ANY (%(ids)s::uuid[])
            UNION ALL SELECT id, dispatch FROM llmspool.tasks WHERE id = ANY (%(ids)s::uuid[]) AND status = 'running'
            """
        )
        assert sorted(known) == sorted((call.id, call.dispatch) for call in self.calls)

    @invariant()
    def the_running_totals_match_the_rows(self):
        assert self.sql(
            """
            SELECT (SELECT sum(count) FROM llmspool.unfinished_counts)
                    = (SELECT count(*) FROM llmspool.tasks WHERE finished_at IS NULL),
                (SELECT (coalesce(sum(calls), 0), coalesce(sum(possibly_billed_calls), 0)) FROM llmspool.usage)::text
                    = (SELECT (count(*), count(*) FILTER (WHERE possibly_billed)) FROM llmspool.attempts)::text
            """
        ) == [(True, True)]

    def teardown(self):
        """From any state, the sweeps and one healthy worker end every task."""
        self.expire_leases()
        self.lose_the_unread_messages()
        queue = self.spool.tasks.queues[0]
        self.sql("UPDATE llmspool.tasks SET due_at = '2020-01-01' WHERE status = 'queued' RETURNING 1")
        before = self.run(published_until(self.spool.db, [queue.topic]))
        self.run(redispatch_unclaimed(self.spool.db, self.spool.tasks, queue, before))
        self.publish()
        for message in self.unread:
            self.run(verbs.report(self.spool, self.claim(message), verbs.answer()))
        assert self.sql("SELECT id FROM llmspool.tasks WHERE finished_at IS NULL") == []
        self.each_run_has_one_outcome_and_one_webhook()


def test_the_lifecycle(deploy):
    deployment = deploy(max_losses=3)
    deployment.sql(f"ALTER DATABASE {deployment.name} SET synchronous_commit = off")
    with asyncio.Runner() as runner:
        spool = Spool(deployment.settings)
        runner.run(verbs.prepare(spool))
        run_state_machine_as_test(
            lambda: Lifecycle(spool, runner.run),
            settings=settings(
                derandomize=True,
                max_examples=80,
                stateful_step_count=25,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            ),
        )
        runner.run(spool.db.aclose())
