"""Deliveries as jobs."""

from collections.abc import Mapping, Sequence, Set

from msgspec import Struct

from llmspool.db.database import Transaction
from llmspool.jobs.kind import Ending, JobKind
from llmspool.kafka.topics import WEBHOOKS, Queue


class DeliveryDetails(Struct):
    url: str
    body: bytes
    secrets: list[str]


class Deliveries(JobKind):
    noun = "delivery"
    table = "llmspool.deliveries"
    queue_name = f"'{WEBHOOKS}'"
    group = "job.receiver"
    details_type = DeliveryDetails
    claim_columns = """
        job.url, (SELECT body FROM llmspool.delivery_events WHERE delivery_id = job.id),
        (
            SELECT array_remove(
                ARRAY[webhook_secret, CASE WHEN previous_secret_expires_at > now() THEN previous_secret END], NULL
            )
            FROM llmspool.tenants WHERE name = job.tenant
        )
    """

    @property
    def queues(self) -> Sequence[Queue]:
        return [self.topics.webhook_queue]

    async def after_end(self, tx: Transaction, endings: Sequence[Ending], due: Mapping[str, Set[str]]) -> None:
        """Nothing follows."""
