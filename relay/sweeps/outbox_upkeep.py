"""Vacuums a busy outbox. Each round of publishing walks over the index entries of all rows taken since the last vacuum.

Autovacuum comes once a minute at best, and later while it works on the large tables.
"""

import contextlib
import time

from llmspool.db.database import Database
from llmspool.outbox.store import vacuum
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.telemetry.metrics import PUBLISHED

ROWS_BETWEEN = 20_000
LEAST_REST, MOST_REST = 2, 60
SHARE_OF_TIME = 0.02


class OutboxUpkeep:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._due_at_count: float = ROWS_BETWEEN

    async def sweep(self) -> float:
        started, published = time.monotonic(), sum(PUBLISHED.values.values())
        if published >= self._due_at_count:
            self._due_at_count = published + ROWS_BETWEEN
            with contextlib.suppress(*DATABASE_AWAY):  # A huge backlog can outlast the timeout, and is no outage.
                await vacuum(self._db)
        return max((time.monotonic() - started) / SHARE_OF_TIME, LEAST_REST)
