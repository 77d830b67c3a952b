"""A line of each task's prompt, for lists. It reads only the start of a request, however large that is."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from llmspool.db.database import Database, array

READ_BYTES = 16_384
LENGTH = 200


async def read_excerpts(db: Database, ids: Iterable[str]) -> dict[str, str]:
    rows = await db.fetch(
        f"""
        SELECT task_id, substring(body FOR {READ_BYTES}) FROM llmspool.task_requests
        WHERE task_id = ANY (%(ids)s::uuid[])
        """,
        {"ids": array(ids)},
    )
    return {task_id: excerpt_of(start) for task_id, start in rows}


def excerpt_of(start: bytes) -> str:
    """Of the last thing that the user says in it. An unreadable message gives its first bytes."""
    text = start.decode(errors="ignore")
    try:
        messages = from_json(text, allow_partial="trailing-strings")["messages"]
        said = [(each.get("role") == "user", words) for each in messages if (words := _text_of(each.get("content")))]
        text = max(reversed(said), key=lambda each: each[0])[1] if said else ""
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return " ".join(text.split())[:LENGTH]


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return " ".join(str(part.get("text") or f"[{part.get('type', '…')}]") for part in content)
    return str(content or "")
