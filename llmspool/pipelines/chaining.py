"""A record that is one of llmspool's own result events, as a further step sees it."""

from typing import Any

from pydantic_core import from_json

from llmspool.refusals import FieldError, Invalid, NotFound
from llmspool.results.callback import Callback, load_callback
from llmspool.spool import Spool
from llmspool.tasks.content import with_result
from llmspool.tasks.reading import read_task
from llmspool.tasks.view import to_json

_TYPES = ("task.succeeded", "task.failed", "task.cancelled", "task.decision")


def is_event(fields: dict[str, Any]) -> bool:
    return (
        fields.get("type") in _TYPES
        and "v" in fields
        and isinstance(fields.get("id"), str)
        and (isinstance(fields.get("data"), dict) or "totalSeq" in fields)
    )


def status_of(event: dict[str, Any]) -> str:
    return str(event["type"]).removeprefix("task.").replace("decision", "succeeded")


def is_abridged(event: dict[str, Any]) -> bool:
    """It was too large for Kafka, and came as a link or in parts."""
    return "link" in event or "totalSeq" in event


async def read_whole(spool: Spool, event: dict[str, Any], topic: str) -> dict[str, Any]:
    """Only of a task that sends its events to `topic`: whoever writes there must not get at other tasks."""
    gone = Invalid(FieldError("record", "is an event without its result, and its task is gone or sends none here"))
    try:
        task = await read_task(spool.db, None, str(event.get("task_id") or event["data"].get("id")))
    except NotFound:
        raise gone from None
    callback = load_callback(task.callback) if task.callback else Callback()
    if topic not in (task.callback_topic, *(route.topic for route in callback.routes)):
        raise gone
    data = from_json(to_json((await with_result(spool, task)).public()))
    kept = {name: event[name] for name in ("v", "id", "type", "rule") if name in event}
    return kept | {"timestamp": data["finished_at"], "data": data} | (callback.carried or {})


def with_answers(event: dict[str, Any]) -> dict[str, Any]:
    """Adds `answer`, the latest, and puts it among the earlier `answers` under its pipeline's name."""
    result = event["data"].get("result") or {}
    answer = result.get("text") if result.get("json") is None else result["json"]
    latest = {event["pipeline"]: answer} if "pipeline" in event else {}
    return event | {"answer": answer, "answers": (event.get("answers") or {}) | latest}
