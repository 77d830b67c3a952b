"""Whose turn it is, when a model has less room than there is work.

Lanes take turns by their shares, and within a lane so do the workers. Each worker sees only its own
partitions, so it leaves untaken the turns that fall to the others.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from llmspool.models.allowance import Demand

# A worker with work comes back sooner than this.
PLACE_KEPT_SECONDS = 0.75


@dataclass(slots=True)
class Turns:
    """Shares out turns among lanes. A lane that was idle has saved none up, and none is ever left out."""

    clock: float = 0
    lanes: dict[str, float] = field(default_factory=dict)

    def next(self, lanes: Iterable[str], shares: Mapping[str, int]) -> str:
        return min(lanes, key=lambda lane: (self._start(lane) + 1 / shares.get(lane, 1), -shares.get(lane, 1)))

    def wake(self, lane: str) -> None:
        """For a lane that had no work."""
        self.lanes[lane] = max(self._start(lane), self.clock)

    def take(self, lane: str, shares: Mapping[str, int]) -> None:
        self.clock = max(self.clock, self._start(lane))
        self.lanes[lane] = self._start(lane) + 1 / shares.get(lane, 1)

    def give_back(self, lane: str, shares: Mapping[str, int]) -> None:
        self.lanes[lane] -= 1 / shares.get(lane, 1)
        self.clock = min(self.clock, self.lanes[lane])

    def _start(self, lane: str) -> float:
        return self.lanes.get(lane, self.clock)


class Place(BaseModel):
    worker: str
    lane: str
    waiting: int
    first: Demand
    seen_at: float
    served: int = 0  # Its turns, counted from where the least served stood when it joined.


class Line(BaseModel):
    turns: Turns = Turns()
    places: list[Place] = []

    def join(self, worker: str, wanted: Mapping[str, list[Demand]], now: float) -> None:
        """Replaces the worker's places, keeping its standing in each lane."""
        present = [place for place in self.places if now - place.seen_at < PLACE_KEPT_SECONDS]
        for lane in wanted.keys() - {place.lane for place in present}:
            self.turns.wake(lane)
        by_precedence = sorted(present, key=lambda place: (place.worker == worker, -place.served))
        standing = {place.lane: place.served for place in by_precedence}
        self.places = [place for place in present if place.worker != worker] + [
            Place(worker=worker, lane=lane, waiting=len(each), first=each[0], seen_at=now, served=standing.get(lane, 0))
            for lane, each in wanted.items()
        ]

    def next(self, shares: Mapping[str, int]) -> Place:
        lane = self.turns.next({place.lane for place in self.places if place.waiting}, shares)
        return min(
            (place for place in self.places if place.waiting and place.lane == lane), key=lambda p: (p.served, p.worker)
        )

    def serve(self, worker: str, lane: str, shares: Mapping[str, int]) -> None:
        self.turns.take(lane, shares)
        place = self.place_of(worker, lane)
        place.served += 1
        place.waiting -= 1

    def place_of(self, worker: str, lane: str) -> Place:
        return next(place for place in self.places if (place.worker, place.lane) == (worker, lane))
