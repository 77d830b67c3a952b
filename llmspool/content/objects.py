"""The life of an object in the content store.

It is noted as loose before it is uploaded, and again when its task is erased; a sweep deletes loose objects.
So no crash leaves content behind. Whatever cannot be uploaded or attached stays in PostgreSQL instead.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping, Sequence

from uuid_utils import uuid7

from llmspool.content.store import NoSuchObject, Stores
from llmspool.db.database import Database, Transaction
from llmspool.refusals import Unavailable
from llmspool.runtime.loops import DATABASE_AWAY

# An object is a group of files that live and die together.
REQUEST, RESULT, RESPONSE = PARTS = ("request", "result", "response")
ATTACH_SECONDS = 120
# Between the last moment to attach and the first to delete, so that the two cannot race.
MARGIN_SECONDS = 180
SWEEP_BATCH = 100
_AT_ONCE = 10


async def upload(db: Database, stores: Stores, parts: Mapping[str, bytes]) -> str | None:
    """Returns the object's name, for `attach`; None if it is not worth it, or not possible now."""
    if not stores.configured or max(map(len, parts.values())) <= stores.threshold:
        return None
    name = str(uuid7())
    try:
        await db.fetch(
            "INSERT INTO llmspool.loose_objects VALUES (%(name)s, now() + %(kept)s * interval '1 second') RETURNING 1",
            {"name": name, "kept": ATTACH_SECONDS + MARGIN_SECONDS},
        )
        async with asyncio.timeout(ATTACH_SECONDS):
            for part, content in parts.items():
                await stores.own.write(f"{name}.{part}", content)
    except (Unavailable, NoSuchObject, TimeoutError, *DATABASE_AWAY):
        return None
    return name


async def attach(tx: Transaction, names: Iterable[str | None]) -> set[str]:
    """Returns those that a row written in `tx` may point to."""
    if not (wanted := [name for name in names if name]):
        return set()
    rows = await tx.fetch(
        """
        DELETE FROM llmspool.loose_objects
        WHERE name = ANY (%(names)s) AND delete_at > clock_timestamp() + %(margin)s * interval '1 second' RETURNING name
        """,
        {"names": wanted, "margin": MARGIN_SECONDS},
    )
    return {name for (name,) in rows}


async def read_part(stores: Stores, name: str | None, part: str, inline: bytes) -> bytes:
    """The content that a row holds or points to."""
    if name is None:
        return inline
    try:
        return await stores.own.read(f"{name}.{part}")
    except NoSuchObject:
        raise Unavailable(f"The content store has no object {name}.{part}. Is it the one it was written to?") from None


async def discard(db: Database, stores: Stores, names: Sequence[str]) -> None:
    """Deletes now those that are loose. What it cannot, it leaves to the sweep."""
    if names:
        with contextlib.suppress(Unavailable, *DATABASE_AWAY):
            doom = "UPDATE llmspool.loose_objects SET delete_at = now() WHERE name = ANY (%(names)s) RETURNING name"
            await _delete(db, stores, [name for (name,) in await db.fetch(doom, {"names": list(names)})])


async def delete_loose(db: Database, stores: Stores) -> int:
    due = f"SELECT name FROM llmspool.loose_objects WHERE delete_at <= now() ORDER BY delete_at LIMIT {SWEEP_BATCH}"
    await _delete(db, stores, names := [name for (name,) in await db.fetch(due)])
    return len(names)


async def _delete(db: Database, stores: Stores, names: list[str]) -> None:
    for start in range(0, len(names), _AT_ONCE):
        chunk = names[start : start + _AT_ONCE]
        await asyncio.gather(*(stores.own.delete([f"{name}.{part}" for part in PARTS]) for name in chunk))
        await db.fetch("DELETE FROM llmspool.loose_objects WHERE name = ANY (%(names)s) RETURNING 1", {"names": chunk})
