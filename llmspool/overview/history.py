"""Keeps the past for the charts: samples of the backlog, and the counts of calls in ever fewer rows."""

from llmspool.db.database import Database
from llmspool.db.tallies import Tally

CALLS = Tally("llmspool.call_counts", ("at", "tenant"), ("succeeded", "failed", "cost", "waits", "wait_seconds"))
FINE_SECONDS = 10
COARSE_SECONDS = 300
KEEP_FINE_SECONDS = 2 * 3600
KEEP_DAYS = 8
FOLD_BATCH = 20_000
# In place of a backend, in rows that have been folded.
_FINE, _COARSE = 0, -1


def step_of(moment: str, seconds: int | str) -> str:
    """SQL for the start of the step that a moment falls in, in seconds since 1970."""
    return f"(floor(date_part('epoch', {moment}) / {seconds}) * {seconds})"


def add_calls(attempts: str, waits: str = "") -> str:
    """As `add_attempts`. `waits` holds tenants, each with a number of calls and the seconds that they waited."""
    step = f"to_timestamp({step_of('{}', FINE_SECONDS)})"
    waited = f"UNION ALL SELECT {step.format('now()')}, tenant, 0, 0, 0, calls, seconds FROM {waits}" if waits else ""
    return CALLS.add(f"""
        SELECT at, tenant, {", ".join(f"sum({each})" for each in CALLS.amounts)} FROM (
            SELECT {step.format("finished_at")}, tenant, sign * (outcome = 'succeeded')::int,
                sign * (outcome IN ('failed', 'lost'))::int, sign * (coalesce(cost, 0) + coalesce(possible_cost, 0)),
                0, 0
            FROM {attempts} WHERE model IS NOT NULL {waited}
        ) AS calls (at, tenant, {", ".join(CALLS.amounts)}) GROUP BY 1, 2
    """)


class BacklogSampler:
    """Of a stretch with no backlog, it stores only the first and last samples, so an idle stack writes nothing."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._idle_at: float | None = None

    async def sample(self) -> float:
        """Returns the seconds until the next is due."""
        idle_at, self._idle_at = self._idle_at, None  # If this fails, the stretch is broken.
        [(now, total, by_tenant)] = await self._db.fetch(
            """
            SELECT date_part('epoch', now()), coalesce(sum(count), 0)::bigint,
                coalesce(json_object_agg(tenant, count), '{}')::text
            FROM (
                SELECT tenant, sum(count) AS count FROM llmspool.unfinished_counts GROUP BY 1 HAVING sum(count) > 0
            ) AS unfinished
            """
        )
        if total and idle_at:
            await self._store(idle_at, 0, "{}")
        if total or not idle_at:
            await self._store(now, total, by_tenant)
        self._idle_at = None if total else now
        return float(FINE_SECONDS * 1.1 - now % FINE_SECONDS)

    async def _store(self, moment: float, total: int, by_tenant: str) -> None:
        await self._db.fetch(
            """
            INSERT INTO llmspool.backlog_samples AS sample VALUES (to_timestamp(%(at)s), %(total)s, %(by_tenant)s)
            ON CONFLICT (at) DO UPDATE SET total = excluded.total, by_tenant = excluded.by_tenant
            WHERE excluded.total > sample.total RETURNING 1
            """,
            {"at": moment - moment % FINE_SECONDS, "total": total, "by_tenant": by_tenant},
        )


async def thin_history(db: Database) -> bool:
    """Folds the backends' rows together, then into longer steps, and at last drops them. True if there is more."""
    old = f"at < now() - interval '{KEEP_FINE_SECONDS} seconds'"
    coarse_step = f"to_timestamp({step_of('at', COARSE_SECONDS)})"
    expired = f"at < now() - interval '{KEEP_DAYS} days'"
    async with db.transaction() as tx:
        await tx.execute(f"DELETE FROM {CALLS.table} WHERE {expired}")
        # The last of the old samples may begin an idle stretch that is still going on.
        await tx.execute(
            f"""
            DELETE FROM llmspool.backlog_samples
            WHERE at < (SELECT max(at) FROM llmspool.backlog_samples WHERE {expired})
            """
        )
        # Of a step's samples, its peak is drawn, and its first and last tell an idle stretch from a gap.
        await tx.execute(
            f"""
            DELETE FROM llmspool.backlog_samples WHERE at = ANY (ARRAY(
                SELECT at FROM (
                    SELECT at, at IN (min(at) OVER step, max(at) OVER step) AS outermost,
                        row_number() OVER (step ORDER BY total DESC, at) AS rank
                    FROM llmspool.backlog_samples WHERE {old} WINDOW step AS (PARTITION BY {coarse_step})
                ) AS samples WHERE rank > 1 AND NOT outermost
            ))
            """
        )
    folded = [
        await _fold(db, f"{old} AND backend <> {_COARSE}", coarse_step, _COARSE),
        await _fold(db, f"NOT {old} AND at < now() - interval '1 minute' AND backend <> {_FINE}", "at", _FINE),
    ]
    return FOLD_BATCH in folded


async def _fold(db: Database, which: str, step: str, into: int) -> int:
    sums = ", ".join(f"sum({each})" for each in CALLS.amounts)
    async with db.transaction() as tx:
        [(count,)] = await tx.fetch(
            f"""
            WITH folded AS (
                DELETE FROM {CALLS.table} WHERE ctid = ANY (ARRAY(
                    SELECT ctid FROM {CALLS.table} WHERE {which} LIMIT {FOLD_BATCH} FOR UPDATE SKIP LOCKED
                ))
                RETURNING *
            ), added AS (
                {CALLS.add(f"SELECT {step}, tenant, {sums} FROM folded GROUP BY 1, 2 ORDER BY 1, 2", backend=str(into))}
            )
            SELECT count(*) FROM folded
            """
        )
    return int(count)
