"""Takes a model's tasks to its gate, or while it is parked, to those of its fallbacks."""

from collections.abc import Sequence

from llmspool.jobs.leases import Claimant, Reference
from llmspool.jobs.outcomes import Claim
from llmspool.models.allowance import Wait
from llmspool.models.passage import Passage
from worker.calls import Caller
from worker.gates import Admission, Rest
from worker.models.caller import ModelCaller

# Often enough to keep a place in line; seldom enough that each visit takes several calls.
SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 0.1, 0.4


class ModelGate:
    def __init__(self, own: ModelCaller, fallbacks: Sequence[ModelCaller]) -> None:
        self._own = own
        self._fallbacks = fallbacks
        self._callers = {caller.model: caller for caller in (own, *fallbacks)}

    def has_news(self) -> bool:
        return bool(self._own.meter.news)

    async def admit(self, offers: Sequence[Reference], claimant: Claimant) -> Admission:
        first = await self._own.pass_gate(offers, claimant, as_fallback=False)
        admission = Admission(self._with_callers(first), first.deferred)
        admission.rest = first.wait and _rest(first.wait, first)
        admission.group_rests = {tenant: _rest(wait, first) for tenant, wait in first.tenant_waits.items()}
        if first.state.paused or not (first.state.outage and admission.rest and self._fallbacks):
            return admission

        parked, admission.rest = admission.rest, None
        rests, unserved, any_open = [], first.tenants_deferred, False
        for fallback in self._fallbacks:
            if not admission.deferred:
                break
            left = [offer for offer in offers if offer[0] in admission.deferred]
            passage = await fallback.pass_gate(left, claimant, as_fallback=True)
            admission.claims += self._with_callers(passage)
            admission.deferred, unserved = passage.deferred, passage.tenants_deferred
            if not (passage.state.paused or passage.state.outage):
                any_open = True
                rests += [_rest(passage.wait, passage)] if passage.wait else []
        if rests:  # A fallback is working at its limit.
            admission.rest = min(rests, key=lambda rest: rest.seconds)
        elif not any_open:
            admission.rest = parked
        else:  # No fallback will have these tenants' tasks, but the others' must get by.
            admission.group_rests = dict.fromkeys(unserved, parked)
        return admission

    def _with_callers(self, passage: Passage) -> list[tuple[Claim, Caller]]:
        """After a lost reply, one gate can return what another had let through."""
        return [(claim, self._callers[claim.details.model]) for claim in passage.claims]


def _rest(wait: Wait, passage: Passage) -> Rest:
    seconds = LONGEST_REST_SECONDS if wait.until is None else wait.until - passage.now
    return Rest(wait.reason, min(max(seconds, SHORTEST_REST_SECONDS), LONGEST_REST_SECONDS))
