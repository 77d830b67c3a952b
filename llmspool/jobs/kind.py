"""What sets tasks and deliveries apart, for the verbs that serve both."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct, json

from llmspool.db.database import Database, Transaction, array
from llmspool.jobs.outcomes import Success
from llmspool.kafka.topics import Queue, Topics
from llmspool.settings import Settings


class Ending(Struct):
    id: str
    status: Literal["succeeded", "failed", "cancelled"]
    error_type: str | None = None
    error_message: str | None = None
    success: Success | None = None
    during_call: bool = False  # Some worker has yet to stop it.
    queue: str | None = None  # Giving it saves a look-up.


def ending_columns(job_id: str) -> tuple[str, str, str]:
    """SQL for the status, error type and message of the job with that id, given the parameter `others`.

    Only the endings other than success are spelt out. With no join, no plan can go wrong.
    """
    other = f"%(others)s::jsonb -> {job_id}::text"
    return f"coalesce({other} ->> 0, 'succeeded')", f"({other} ->> 1)", f"({other} ->> 2)"


def ending_parameters(endings: Sequence[Ending]) -> dict[str, str]:
    others = {
        each.id: (each.status, each.error_type, each.error_message) for each in endings if each.status != "succeeded"
    }
    return {"ids": array([ending.id for ending in endings]), "others": json.encode(others).decode()}


class JobKind(ABC):
    """The attributes are SQL, in which the kind's own table is called `job`."""

    noun: str
    table: str
    queue_name: str
    group: str
    model = "NULL"
    billable = False
    reserved_cost = "NULL::float8"
    # These three may use the terms that `claim` is given.
    claimable = "true"
    claim_changes = ""
    claim_columns: str
    details_type: type  # Made from those columns.
    default_terms: Mapping[str, Any] = MappingProxyType({})
    end_changes = ""  # It may use {status} and {error_type}.
    follow_ups: Mapping[str, str] = MappingProxyType({})  # What `after_end` may have to do for a row, and when.
    # A statement over the rows `ended`, to run with the one that ends them.
    along_with_end = "SELECT"

    def __init__(self, settings: Settings, topics: Topics) -> None:
        self.settings = settings
        self.topics = topics

    @property
    @abstractmethod
    def queues(self) -> Sequence[Queue]: ...

    async def keep_hints(self, tx: Transaction, hints: Mapping[str, bytes]) -> None:
        """Stores what failed attempts have to tell the next."""
        raise NotImplementedError

    async def calls_stopped(self, db: Database, calls: Sequence[tuple[str, int]]) -> None:  # noqa: B027
        """Their jobs had ended, or gone to another worker, before these calls did."""

    @abstractmethod
    async def after_end(self, tx: Transaction, endings: Sequence[Ending], due: Mapping[str, Set[str]]) -> None:
        """Writes what follows from the endings, in the same transaction. `due` has the ids for each follow-up."""
