"""Decides which of a worker's tasks may call a model now, and why the others may not."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llmspool.models.allowance import Allowance, Demand, Wait
from llmspool.models.line import Line

# A task that needs more than this part of a spending cap steps aside when it does not fit.
LARGE_PART_OF_CAP = 0.05


class Candidate(NamedTuple):
    id: str
    tenant: str
    lane: str
    demand: Demand


@dataclass
class Decision:
    admitted: list[Candidate] = field(default_factory=list)
    too_dear: list[Candidate] = field(default_factory=list)
    tenant_waits: dict[str, Wait] = field(default_factory=dict)
    wait: Wait | None = None
    room_left_for_others: bool = False


def decide(
    worker: str,
    candidates: Sequence[Candidate],
    model: Allowance,
    allowance_of: Callable[[str], Allowance],
    line: Line,
    shares: Mapping[str, int],
    now: float,
) -> Decision:
    """Takes what it admits from the allowances, and moves the line on."""
    decision = Decision()
    mine: defaultdict[str, deque[Candidate]] = defaultdict(deque)
    for candidate in candidates:
        mine[candidate.lane].append(candidate)
    line.join(worker, {lane: [each.demand for each in waiting] for lane, waiting in mine.items()}, now)

    # The others' turns are played out on a copy, and what they would take is given back at the end.
    rehearsal, set_aside = line.model_copy(deep=True), list[Demand]()
    while any(mine.values()):
        place = rehearsal.next(shares)
        if place.worker != worker:
            if wait := model.refuses(place.first):
                decision.wait = wait
                break
            model.take(place.first)
            set_aside.append(place.first)
            rehearsal.serve(place.worker, place.lane, shares)
            continue
        candidate = mine[place.lane][0]
        tenant = allowance_of(candidate.tenant)
        if _too_dear(candidate, model) or _too_dear(candidate, tenant):
            decision.too_dear.append(candidate)
        elif wait := decision.tenant_waits.get(candidate.tenant) or tenant.refuses(candidate.demand):
            decision.tenant_waits[candidate.tenant] = wait
        elif wait := model.refuses(candidate.demand):
            decision.wait = wait
            break
        else:
            model.take(candidate.demand)
            tenant.take(candidate.demand)
            decision.admitted.append(mine[place.lane].popleft())
            for each in (rehearsal, line):
                each.serve(worker, place.lane, shares)
            continue
        mine[place.lane].popleft()  # It leaves the line without using a turn.
        place.waiting -= 1
        line.place_of(worker, place.lane).waiting -= 1

    for demand in set_aside:
        model.take(demand, times=-1)
    for lane, waiting in mine.items():
        if waiting:
            line.place_of(worker, lane).first = waiting[0].demand
    others = [place for place in line.places if place.worker != worker and place.waiting]
    decision.room_left_for_others = any(model.refuses(place.first) is None for place in others)
    return decision


def _too_dear(candidate: Candidate, allowance: Allowance) -> bool:
    funds, cost = allowance.funds, candidate.demand.cost
    if funds is None or not funds.spent < funds.cap < funds.spent + cost:
        return False
    return cost > funds.cap * LARGE_PART_OF_CAP
