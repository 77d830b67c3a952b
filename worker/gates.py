"""What a scheduler asks before it starts calls: which of these now, or else why not, and until when?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Claimant, Reference, claim
from llmspool.jobs.outcomes import Claim
from llmspool.spool import Spool
from worker.calls import Caller


class Rest(NamedTuple):
    reason: str
    seconds: float


@dataclass
class Admission:
    """An offer that is neither claimed nor deferred needs no more attention."""

    claims: list[tuple[Claim, Caller]] = field(default_factory=list)
    deferred: set[str] = field(default_factory=set)
    rest: Rest | None = None
    group_rests: dict[str, Rest] = field(default_factory=dict)


class Gate(Protocol):
    def has_news(self) -> bool:
        """Whether to come by even with nothing to offer."""

    async def admit(self, offers: Sequence[Reference], claimant: Claimant) -> Admission:
        """Safe to repeat with the same claimant."""


class OpenGate:
    def __init__(self, spool: Spool, kind: JobKind, caller: Caller) -> None:
        self._db = spool.db
        self._kind = kind
        self._caller = caller

    def has_news(self) -> bool:
        return False

    async def admit(self, offers: Sequence[Reference], claimant: Claimant) -> Admission:
        async with self._db.transaction() as tx:
            claims = await claim(tx, self._kind, offers, claimant, self._kind.default_terms)
        return Admission([(each, self._caller) for each in claims])
