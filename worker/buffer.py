"""The messages of one model, or the webhooks, that wait for a slot; and the choice of which go next."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from llmspool.jobs.holding import WINDOW
from llmspool.kafka.topics import lane_of
from llmspool.models.line import Turns
from worker.offsets import Received
from worker.slots import Slots

MAX_PICK = 500
MAX_PICK_BYTES = 8 * 1024 * 1024


class Pick(NamedTuple):
    to_call: list[Received]
    to_hold: dict[Received, str]  # With the reason.


class Block(NamedTuple):
    reason: str
    until: float  # On the monotonic clock.


class _Lane:
    def __init__(self) -> None:
        self.ahead: deque[Received] = deque()  # Retries, so that they do not rejoin the end of a backlog.
        self.backlog: deque[Received] = deque()
        self.parked: defaultdict[str, deque[Received]] = defaultdict(deque)  # By what stands in their way.
        self.running = 0


class Buffer:
    def __init__(self, name: str, slots: Slots, shares: Mapping[str, int], group_cap: int | None = None) -> None:
        self.name = name
        self.slots = slots
        self._shares = shares
        self._group_cap = group_cap or math.inf
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._turns = Turns()
        self._calls_by_group: Counter[str | None] = Counter()
        self._blocks: dict[str, Block] = {}
        # By topic, without those that wait for their group: their number is bounded, and must pause nobody.
        self.backlog: Counter[str] = Counter()

    def add(self, job: Received, is_retry: bool) -> bool:
        """Returns whether its lane had nothing to run."""
        name = lane_of(job.message.queue)
        lane = self._lanes[name]
        if was_empty := not (lane.ahead or lane.backlog):
            self._turns.wake(name)
        (lane.ahead if is_retry else lane.backlog).append(job)
        self.backlog[job.origin.topic] += 1
        return was_empty

    def has_work(self) -> bool:
        return any(lane.ahead or lane.backlog or lane.parked for lane in self._lanes.values())

    def block(self, group: str, reason: str, seconds: float) -> None:
        self._blocks[group] = Block(reason, time.monotonic() + seconds)

    def seconds_until_unblocked(self) -> float | None:
        return (
            max(min(each.until for each in self._blocks.values()) - time.monotonic(), 0.001) if self._blocks else None
        )

    def pick(self, limit: int) -> Pick:
        """Each job to call takes a slot until `release`, and a place in its group until `leave_group`."""
        now = time.monotonic()
        self._blocks = {group: block for group, block in self._blocks.items() if block.until > now}
        pick, size = Pick([], {}), 0
        ready = {name: self._ready(lane, pick) for name, lane in self._lanes.items()}
        while ready and len(pick.to_call) < limit and len(pick.to_hold) < MAX_PICK and size < MAX_PICK_BYTES:
            name = self._next_lane(ready) if len(ready) > 1 else next(iter(ready))
            if (job := next(ready[name], False)) is False:
                del ready[name]
            elif isinstance(job, Received):
                self._turns.take(name, self._shares)
                self._count(job, 1)
                self._calls_by_group[job.message.group] += 1
                pick.to_call.append(job)
                size += job.message.size
        return pick

    def leave_group(self, job: Received) -> None:
        group = job.message.group
        self._calls_by_group[group] -= 1
        if not self._calls_by_group[group]:
            del self._calls_by_group[group]
        if self._group_cap < math.inf:
            self.slots.wake_users()

    def release(self, job: Received) -> None:
        self._count(job, -1)
        group = job.message.group
        if group in self._blocks and self._blocks[group].reason == "capacity":
            del self._blocks[group]

    def put_back(self, picked: Sequence[Received], unheld: Sequence[Received] = ()) -> None:
        """They keep their place, and their lanes get the turns back."""
        for job in picked:
            self._count(job, -1)
            self.leave_group(job)
            self._turns.give_back(lane_of(job.message.queue), self._shares)
        for job in reversed([*picked, *unheld]):
            lane = self._lanes[lane_of(job.message.queue)]
            if job.message.group in self._blocks:
                lane.parked[job.message.group].appendleft(job)
            else:
                lane.ahead.appendleft(job)
                self.backlog[job.origin.topic] += 1

    def _next_lane(self, ready: Mapping[str, object]) -> str:
        """By turns; but a lane whose long calls fill more than its share of the slots yields to the others."""
        per_share = self.slots.total / sum(self._shares.get(name, 1) for name in ready)
        within = [name for name in ready if self._lanes[name].running < per_share * self._shares.get(name, 1)]
        return self._turns.next(within or ready, self._shares)

    def _ready(self, lane: _Lane, pick: Pick) -> Iterator[Received | None]:
        """None stands for a job that could not go, so that the caller can bound its work."""
        for obstacle, waiting in list(lane.parked.items()):
            while waiting and not self._stands(obstacle):
                job = waiting.popleft()
                self.backlog[job.origin.topic] -= obstacle != job.message.group
                yield self._sift(job, lane, pick)
            if not waiting:
                del lane.parked[obstacle]
        while lane.ahead or lane.backlog:
            job = (lane.ahead or lane.backlog).popleft()
            self.backlog[job.origin.topic] -= 1
            yield self._sift(job, lane, pick)

    def _sift(self, job: Received, lane: _Lane, pick: Pick) -> Received | None:
        message = job.message
        if job.progress.revoked:  # Its next owner reads it.
            return None
        if message.group and self._stands(message.group):
            if message.released or len(lane.parked[message.group]) < WINDOW:
                lane.parked[message.group].append(job)
            else:
                pick.to_hold[job] = self._blocks[message.group].reason if message.group in self._blocks else "capacity"
        elif need := self.slots.lacking(message):
            lane.parked[need].append(job)
            self.backlog[job.origin.topic] += 1
        else:
            return job
        return None

    def _stands(self, obstacle: str) -> bool:
        if obstacle.startswith(" "):
            return not self.slots.has(obstacle)
        return obstacle in self._blocks or self._calls_by_group[obstacle] >= self._group_cap

    def _count(self, job: Received, change: int) -> None:
        message = job.message
        self.slots.count(self.name, message, change)
        self._lanes[lane_of(message.queue)].running += change
