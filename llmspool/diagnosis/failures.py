"""The webhook receivers in trouble, and the dead letters that are new."""

from urllib.parse import urlsplit

from llmspool.db.database import Database
from llmspool.diagnosis.evidence import Receiver
from llmspool.diagnosis.model_activity import PRESENT_SECONDS, SAMPLE, error_label, per_second
from llmspool.diagnosis.readings import MOST_COUNTED, DeadLetters

MOST_RECEIVERS = 10
_RECENT = f"""
    SELECT job_id, outcome, finished_at FROM llmspool.attempts
    WHERE model IS NULL AND finished_at > now() - %(window)s * interval '1 second'
    ORDER BY model DESC, finished_at DESC LIMIT {SAMPLE}
"""


async def read_receivers(db: Database, window: float) -> list[Receiver]:
    """From the latest attempts, and from the retries to come, which a busy receiver cannot crowd out."""
    async with db.transaction_by_index() as tx:
        rows = await tx.fetch(
            f"""
            WITH seen AS MATERIALIZED (
                SELECT id, receiver, tenant, url, status, claimed_at, attempts,
                    status = 'failed' OR (failures > 0 AND status <> 'succeeded') AS has_failed
                FROM llmspool.deliveries WHERE id = ANY (
                    ARRAY(SELECT job_id FROM ({_RECENT}) AS recent)
                    || ARRAY(SELECT id FROM llmspool.deliveries WHERE status = 'running' LIMIT {SAMPLE})
                    || ARRAY(
                        SELECT id FROM llmspool.deliveries WHERE status = 'queued' AND NOT held AND due_at > now()
                        ORDER BY due_at LIMIT {SAMPLE}
                    )
                )
            ), judged AS (
                SELECT *, has_failed AND claimed_at > now() - %(window)s * interval '1 second' AND (
                    claimed_at > max(claimed_at) FILTER (WHERE status = 'succeeded') OVER (PARTITION BY receiver)
                ) IS NOT FALSE AS failing
                FROM seen
            ), receivers AS (
                SELECT min(url) AS url, tenant, count(*) FILTER (WHERE status = 'running') AS running,
                    count(*) FILTER (WHERE failing) AS failing, sum(attempts) FILTER (WHERE failing) AS failures,
                    (array_agg(id ORDER BY claimed_at DESC) FILTER (WHERE failing))[1] AS latest
                FROM judged GROUP BY receiver, tenant HAVING bool_or(failing OR status = 'running')
                ORDER BY failing DESC, running DESC LIMIT {MOST_RECEIVERS}
            )
            SELECT url, tenant, running, failing, coalesce(failures, 0), error_type, http_status
            FROM receivers LEFT JOIN LATERAL (
                SELECT error_type, http_status FROM llmspool.attempts WHERE job_id = latest
                ORDER BY dispatch DESC LIMIT 1
            ) AS last ON true
            ORDER BY failing DESC, running DESC
            """,
            {"window": window},
        )
    return [
        Receiver(
            host=urlsplit(url).netloc.rpartition("@")[2],  # The rest of a URL may hold a secret.
            tenant=tenant,
            running=running,
            failing=failing,
            failures=failures,
            last_error=error_type and error_label(error_type, http_status),
        )
        for url, tenant, running, failing, failures, error_type, http_status in rows
    ]


async def read_webhook_rate(db: Database) -> float:
    async with db.transaction_by_index() as tx:
        rows = await tx.fetch(
            f"SELECT date_part('epoch', now() - finished_at) FROM ({_RECENT}) AS recent WHERE outcome = 'succeeded'",
            {"window": PRESENT_SECONDS},
        )
    return per_second([age for (age,) in rows])


async def read_new_dead_letters(db: Database, window: float) -> list[DeadLetters]:
    """Of a long list, it looks at the tasks last submitted."""
    async with db.transaction_by_index() as tx:
        rows = await tx.fetch(
            f"""
            SELECT model, error_type, count(*) FROM (
                SELECT model, error_type, finished_at FROM llmspool.tasks
                WHERE status = 'failed' AND dismissed_at IS NULL ORDER BY id DESC LIMIT {MOST_COUNTED}
            ) AS newest
            WHERE finished_at > now() - %(window)s * interval '1 second' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
            """,
            {"window": window},
        )
    return [DeadLetters(model=model, error_type=error_type, count=count) for model, error_type, count in rows]
