"""A worker's room for calls of one kind, shared among its models."""

import asyncio
from collections import Counter
from collections.abc import Callable

from llmspool.jobs.message import JobMessage

# Requests above this size share a budget, as each is in memory a few times over during its call.
LARGE_BYTES = 64 * 1024
# Jobs near their last loss run few at a time, so that one that kills workers takes no other along.
SUSPECTS, LAST_CHANCE, MEMORY = " suspects", " last chance", " memory"  # No group's name has a space.


class Slots:
    def __init__(self, total: int, users: int, large_bytes: int, max_losses: int) -> None:
        self.total = total
        # Kept free for each model, so that one whose calls hang cannot take the last slots.
        self._kept = max(total // (10 * (users - 1)), 1) if 1 < users <= total // 2 else 0
        self._max_losses = max_losses
        self._room = Counter({SUSPECTS: max(total // 8, 1), LAST_CHANCE: 1, MEMORY: large_bytes})
        self._used: dict[str, int] = {}
        self._wake: dict[str, Callable[[], None]] = {}
        self._waking = False
        self.starved: set[str] = set()

    @property
    def busy(self) -> int:
        return sum(self._used.values())

    def share_with(self, user: str, wake: Callable[[], None]) -> None:
        self._wake[user] = wake
        if user:  # The nameless one only passes tasks on, and needs nothing kept for it.
            self._used[user] = 0

    def room_for(self, user: str) -> int:
        """Whatever is free, less what the others are owed: an even share for those that are short of slots."""
        even = self.total // len(self.starved | {user})
        owed = sum(
            max((even if other in self.starved else self._kept if other else 0) - used, 0)
            for other, used in self._used.items()
            if other != user
        )
        free = self.total - self.busy
        return max(free - owed, min(free, self._kept - self._used.get(user, 0)))

    def lacking(self, message: JobMessage) -> str | None:
        """What the job needs beyond a slot, and cannot have now."""
        if not message.losses and message.size <= LARGE_BYTES:
            return None
        return next((need for need in self._needs(message) if self._room[need] <= 0), None)

    def has(self, need: str) -> bool:
        return self._room[need] > 0

    def count(self, user: str, message: JobMessage, change: int) -> None:
        self._used[user] = self._used.get(user, 0) + change
        if message.losses or message.size > LARGE_BYTES:
            for need, amount in self._needs(message).items():
                self._room[need] -= change * amount

    def wake_users(self) -> None:
        """Once for all the slots that this turn of the loop frees."""
        if not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_soon(self._wake_now)

    def _wake_now(self) -> None:
        self._waking = False
        for user in sorted(self._wake, key=lambda user: user not in self.starved):
            self._wake[user]()

    def _needs(self, message: JobMessage) -> dict[str, int]:
        needs = {MEMORY: message.size} if message.size > LARGE_BYTES else {}
        if message.losses and message.losses >= self._max_losses - 2:
            needs[SUSPECTS if message.losses == self._max_losses - 2 else LAST_CHANCE] = 1
        return needs
