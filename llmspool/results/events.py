"""Builds the Kafka messages for a task that has ended."""

from collections.abc import Iterator
from typing import Any

import jmespath
import orjson
from jmespath.exceptions import JMESPathError

from llmspool.outbox.store import SUBJECT_HEADER, Outgoing
from llmspool.results.callback import Callback, load_callback
from llmspool.results.sizes import OVERHEAD_BYTES, SPLIT_HEADER, smaller
from llmspool.tasks.view import TaskRow, to_json
from llmspool.telemetry import log

VERSION = 1
DECISION = "task.decision"
_PLAIN = Callback()


def result_events(task: TaskRow, topic: str, max_bytes: int) -> Iterator[Outgoing]:
    """The result, and a decision for each route that the answer meets."""
    callback = load_callback(task.callback) if task.callback else _PLAIN
    event = {
        "v": VERSION,
        "id": f"{task.id}-{task.run}",
        "type": f"task.{task.status}",
        "timestamp": task.finished_at,
        "data": task.public(),
        **(callback.carried or {}),
    }
    events = [(topic, event)]
    if callback.routes and task.result and (answer := orjson.loads(task.result)["json"]) is not None:
        for number, route in enumerate(callback.routes, 1):
            if _meets(answer, route.when, task.id):
                decision = {"id": f"{event['id']}-{number}", "type": DECISION, "rule": route.when}
                events.append((route.topic, event | decision))
    key = callback.key or task.ordering_key or task.external_id or task.id
    for destination, each in events:
        message = Outgoing(destination, key, to_json(each), _headers(task, each, callback.split))
        yield from [message] if len(message.payload) + OVERHEAD_BYTES <= max_bytes else smaller(message)


def _meets(answer: Any, rule: str, task_id: str) -> bool:
    try:
        found = jmespath.search(rule, answer)
    except (
        JMESPathError,
        TypeError,
        ValueError,
        ArithmeticError,
    ):  # Such as a function given a field that this answer lacks.
        log.warning("a route cannot be judged on this answer", task_id=task_id, rule=rule)
        return False
    return not (found is None or found is False or found in ("", [], {}))


def _headers(task: TaskRow, event: dict[str, Any], split: bool) -> dict[str, str]:
    """CloudEvents, in binary mode."""
    headers = {
        "content-type": "application/json",
        "ce_specversion": "1.0",
        "ce_id": event["id"],
        "ce_source": "llmspool",
        "ce_type": event["type"],
        SUBJECT_HEADER: task.id,
    }
    if split:
        headers[SPLIT_HEADER] = "true"
    if task.traceparent:
        headers["traceparent"] = task.traceparent
    return headers
