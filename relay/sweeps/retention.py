"""Removes what has been kept long enough, in small steps."""

from llmspool.content.objects import SWEEP_BATCH, delete_loose
from llmspool.db.database import FIRST_ID
from llmspool.models.usage import USAGE
from llmspool.spool import Spool
from llmspool.tasks.erase import BATCH, erase_expired
from llmspool.tasks.idempotency import forget_expired_keys
from llmspool.tenants.load import UNFINISHED


class Retention:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._after = FIRST_ID
        self.interval = spool.settings.lease_seconds * 4

    async def sweep_tasks(self) -> float | None:
        resume_after = await erase_expired(self._spool, self._after)
        self._after = resume_after or FIRST_ID
        return 0 if resume_after else None

    async def sweep_idempotency_keys(self) -> float | None:
        return 0 if await forget_expired_keys(self._spool.db, BATCH) == BATCH else None

    async def sweep_objects(self) -> float | None:
        return 0 if await delete_loose(self._spool.db, self._spool.stores) == SWEEP_BATCH else None

    async def sweep_counts(self) -> None:
        for tally in (UNFINISHED, USAGE):
            await tally.fold(self._spool.db)
