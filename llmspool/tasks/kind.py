"""Tasks as jobs, and what follows when one ends."""

from collections.abc import Mapping, Sequence, Set
from types import MappingProxyType

import orjson
from msgspec import Struct
from msgspec.structs import replace

from llmspool.batches.endings import note_line_endings
from llmspool.content.objects import attach
from llmspool.db.connections import Blobs
from llmspool.db.database import Database, Transaction, array, records
from llmspool.db.signals import Signal
from llmspool.deliveries.create import Event, create_deliveries
from llmspool.jobs.kind import Ending, JobKind
from llmspool.jobs.outcomes import Success
from llmspool.kafka.topics import Queue
from llmspool.models.prices import OUTPUT_CAP, WORST_COST, price_parameters
from llmspool.ordering.turns import free_turns_of_stopped_calls, pass_turns_on
from llmspool.outbox.store import Outgoing, enqueue
from llmspool.results.events import result_events
from llmspool.tasks.view import TaskRow, read_just_ended, to_json
from llmspool.tenants.load import count_change

MAX_EVENT_BYTES = 256 * 1024


class TaskDetails(Struct, gc=False):
    model: str
    lane: str
    max_attempts: int | None
    timeout_ms: int | None
    input_estimate: int
    output_cap: int
    body: bytes  # Empty if it is in the content store.
    repair: bytes | None
    size: int
    in_thread: bool
    has_references: bool
    allowed: bool  # Whether its tenant may still use the model.


class Tasks(JobKind):
    noun = "task"
    table = "llmspool.tasks"
    queue_name = "job.lane || '.' || job.model"
    group = "job.tenant"
    model = "job.called_model"
    billable = True
    reserved_cost = "job.reserved_cost"
    claimable = "(job.deadline > now()) IS NOT FALSE"
    claim_changes = f""",
        called_model = CASE WHEN lease_until IS NULL THEN %(called_model)s ELSE called_model END,
        reserved_cost = CASE WHEN lease_until IS NULL THEN {WORST_COST} ELSE reserved_cost END
    """
    claim_columns = f"""
        job.called_model, job.lane, job.max_attempts, job.timeout_ms, job.input_estimate, {OUTPUT_CAP},
        (SELECT body FROM llmspool.task_requests WHERE task_id = job.id),
        CASE WHEN job.failures > 0 THEN (SELECT repair FROM llmspool.task_requests WHERE task_id = job.id) END,
        job.size, job.in_thread, job.has_references,
        (SELECT job.called_model = ANY (models) FROM llmspool.tenants WHERE name = job.tenant) IS NOT FALSE
    """
    details_type = TaskDetails
    default_terms = MappingProxyType(price_parameters(None) | {"called_model": None})
    # Its owner has the error, and no bulk requeue should pay for an answer that is too late.
    end_changes = """, dismissed_at = CASE
        WHEN {error_type} = 'deadline_exceeded' OR ({status} = 'failed' AND job.dismiss_failure) THEN now()
    END"""
    follow_ups = MappingProxyType(
        {
            "line": "batch_id IS NOT NULL",
            "announcement": "job.status = 'failed' OR coalesce(webhook_url, callback_topic) IS NOT NULL",
            "turn": "ordering_key IS NOT NULL",
        }
    )
    along_with_end = count_change("ended", -1)

    @property
    def queues(self) -> Sequence[Queue]:
        return self.topics.task_queues

    async def keep_hints(self, tx: Transaction, hints: Mapping[str, bytes]) -> None:
        await tx.execute(
            """
            UPDATE llmspool.task_requests SET repair = hint
            FROM unnest(%(ids)s::uuid[], %(hints)b::bytea[]) AS given (id, hint) WHERE task_id = given.id
            """,
            {"ids": array(hints), "hints": list(hints.values())},
        )

    async def calls_stopped(self, db: Database, calls: Sequence[tuple[str, int]]) -> None:
        await free_turns_of_stopped_calls(db, calls)

    async def after_end(self, tx: Transaction, endings: Sequence[Ending], due: Mapping[str, Set[str]]) -> None:
        tx.signal(Signal.TASKS_ENDED, [ending.id for ending in endings])
        answers = {ending.id: ending.success for ending in endings if ending.success}
        if answers:
            await _store_answers(tx, answers)
        announced = due["announcement"]
        if lines := due.get("line"):  # A batch reports its lines itself.
            announced -= await note_line_endings(tx, [ending for ending in endings if ending.id in lines])
        if announced:
            tasks = await read_just_ended(tx, announced)
            for task in tasks:
                if answer := answers.get(task.id):
                    task.result = answer.result
            await self._announce(tx, tasks)
        if ordered := due.get("turn"):
            await pass_turns_on(tx, self, [ending for ending in endings if ending.id in ordered])

    async def _announce(self, tx: Transaction, tasks: Sequence[TaskRow]) -> None:
        messages = []
        for task in tasks:
            if task.status == "failed" and task.dismissed_at is None:
                messages.append(Outgoing(self.topics.dead_letters, task.id, _dead_letter(task)))
            if task.callback_topic:
                messages += result_events(task, task.callback_topic, self.settings.max_event_bytes)
        await enqueue(tx, messages)
        events = [
            Event(task.tenant, task.webhook_url, f"task.{task.status}", _webhook_body(task), task.id, task.traceparent)
            for task in tasks
            if task.webhook_url
        ]
        await create_deliveries(tx, self.topics, events)


async def _store_answers(tx: Transaction, answers: Mapping[str, Success]) -> None:
    attached = await attach(tx, (answer.stored_as for answer in answers.values()))
    if inline := {task_id: answer for task_id, answer in answers.items() if answer.stored_as not in attached}:
        await tx.execute(
            """
            INSERT INTO llmspool.task_results (task_id, result, response)
            SELECT * FROM unnest(%(ids)s::uuid[], %(results)b::bytea[], %(responses)b::bytea[])
            """,
            {
                "ids": array(inline),
                "results": Blobs([answer.result for answer in inline.values()]),
                "responses": Blobs([answer.response for answer in inline.values()]),
            },
            prepare=True,
        )
    if attached:
        await tx.execute(
            """
            INSERT INTO llmspool.task_results (task_id, result, response, object, object_size)
            SELECT id, '', '', name, size FROM json_to_recordset(%(objects)s) AS given (id uuid, name text, size int)
            """,
            {
                "objects": records(
                    {"id": task_id, "name": answer.stored_as, "size": len(answer.result)}
                    for task_id, answer in answers.items()
                    if task_id not in inline
                )
            },
        )


def _dead_letter(task: TaskRow) -> bytes:
    """It leaves out the error's text, in which a provider may quote the prompt."""
    return to_json(
        {
            "v": 1,
            "task_id": task.id,
            "external_id": task.external_id,
            "run": task.run,
            "tenant": task.tenant,
            "model": task.model,
            "lane": task.lane,
            "attempts": task.attempts,
            "error_type": task.error_type,
            "failed_at": task.finished_at,
            "origin": task.origin and orjson.Fragment(task.origin),
        }
    )


def _webhook_body(task: TaskRow) -> bytes:
    event = {"type": f"task.{task.status}", "timestamp": task.finished_at, "data": task.public()}
    body = to_json(event)
    if len(body) <= MAX_EVENT_BYTES:
        return body
    return to_json(event | {"data": replace(task, result=None).public(), "link": f"/tasks/{task.id}"})
