"""Messages waiting for a slot, and the choice of which go next."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmspool.jobs.holding import window_for
from llmspool.jobs.message import JobMessage
from llmspool.kafka.topics import Queue
from worker.offsets import Received

MAX_PICK = 500
MAX_PICK_BYTES = 8 * 1024 * 1024
# Requests above the first size share the second, as each is in memory a few times over during its call.
LARGE_BYTES = 64 * 1024
LARGE_BUDGET_BYTES = 64 * 1024 * 1024
# Jobs near their last loss run few at a time, so that one that kills workers takes no other along.
_SUSPECTS, _LAST_CHANCE = "suspects", "last chance"


class Pick(NamedTuple):
    to_call: list[Received]
    to_hold: list[Received]


class Buffer:
    def __init__(self, queues: Sequence[Queue], slots: int, group_cap: int, max_losses: int) -> None:
        self._suspect_caps = {_SUSPECTS: max(slots // 8, 1), _LAST_CHANCE: 1}
        self._max_losses = max_losses
        self._free = slots
        self._group_cap = group_cap
        self._waiting: dict[str, deque[Received]] = {
            topic: deque() for queue in queues for topic in (queue.retry_topic, queue.topic)
        }
        # Retries go first, so that they do not rejoin the end of a backlog.
        pairs = dict.fromkeys((queue.retry_topic, queue.topic) for queue in queues)
        self._turns = deque((self._waiting[retries], self._waiting[fresh]) for retries, fresh in pairs)
        self._unblocked: deque[Received] = deque()
        self._awaiting_memory: deque[Received] = deque()
        self._awaiting_memory_by_topic: Counter[str] = Counter()
        self._large_bytes = 0
        self._awaiting_group: defaultdict[str, deque[Received]] = defaultdict(deque)
        self._calls_by_group: Counter[str] = Counter()

    def add(self, job: Received) -> None:
        self._waiting[job.origin.topic].append(job)

    def backlog(self, topic: str) -> int:
        return len(self._waiting[topic]) + self._awaiting_memory_by_topic[topic]

    def pick(self) -> Pick:
        """Each job to call takes a slot, until it is given to `release`."""
        pick, size = Pick([], []), 0
        candidates = self._candidates()
        while self._free and max(map(len, pick)) < MAX_PICK and size < MAX_PICK_BYTES:
            if (job := next(candidates, None)) is None:
                break
            message = job.message
            group = self._group_of(message)
            if job.progress.revoked:  # Its next owner reads it.
                self._unblock(group)
            elif group and self._calls_by_group[group] >= self._suspect_caps.get(group, self._group_cap):
                waiting = self._awaiting_group[group]
                has_room = group in self._suspect_caps or len(waiting) + self._group_cap < window_for(self._group_cap)
                (waiting if has_room else pick.to_hold).append(job)
            elif message.size > LARGE_BYTES and self._large_bytes >= LARGE_BUDGET_BYTES:
                self._awaiting_memory.append(job)
                self._awaiting_memory_by_topic[job.origin.topic] += 1
                self._unblock(group)
            else:
                self._count(message, group, 1)
                pick.to_call.append(job)
                size += message.size
        return pick

    def release(self, job: Received) -> None:
        group = self._group_of(job.message)
        self._count(job.message, group, -1)
        self._unblock(group)

    def put_back(self, pick: Pick) -> None:
        for job in pick.to_call:
            self.release(job)
        self._unblocked.extend(pick.to_call + pick.to_hold)

    def _candidates(self) -> Iterator[Received]:
        """The queues take turns."""
        idle_turns = 0
        while True:
            if self._unblocked:
                yield self._unblocked.popleft()
            elif self._awaiting_memory and self._large_bytes < LARGE_BUDGET_BYTES:
                job = self._awaiting_memory.popleft()
                self._awaiting_memory_by_topic[job.origin.topic] -= 1
                yield job
            elif idle_turns == len(self._turns):
                return
            else:
                retries, fresh = self._turns[0]
                self._turns.rotate(-1)
                idle_turns = 0 if retries or fresh else idle_turns + 1
                if retries or fresh:
                    yield (retries or fresh).popleft()

    def _count(self, message: JobMessage, group: str | None, change: int) -> None:
        self._free -= change
        if message.size > LARGE_BYTES:
            self._large_bytes += change * message.size
        if group:
            self._calls_by_group[group] += change
            if not self._calls_by_group[group]:
                del self._calls_by_group[group]

    def _unblock(self, group: str | None) -> None:
        if group and (waiting := self._awaiting_group.get(group)):
            self._unblocked.append(waiting.popleft())
            if not waiting:
                del self._awaiting_group[group]

    def _group_of(self, message: JobMessage) -> str | None:
        if not message.losses or message.losses < self._max_losses - 2:
            return message.group
        return _SUSPECTS if message.losses == self._max_losses - 2 else _LAST_CHANCE
