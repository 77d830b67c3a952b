"""Chooses the partitions of job messages.

A broker's work is mostly per request, and a request serves one partition. So messages that are published
together go in runs, each to the next partition. A run is short enough for one worker to start all of it at once.
"""

import itertools
import random
from collections.abc import Iterator, Mapping

from llmspool.spool import Spool

BY_KEY = -1
LONGEST_RUN = 200


class Partitioner:
    def __init__(self, spool: Spool) -> None:
        self._job_topics = set(spool.topics.consumed)
        self._run = min(max(spool.settings.concurrency // 4, 1), LONGEST_RUN)
        # Random, so that relays do not move in step.
        self._turns = {topic: itertools.count(random.randrange(10_000)) for topic in self._job_topics}

    def for_batch(self, counts: Mapping[str, int]) -> dict[str, Iterator[int]]:
        """Given the number of partitions of each topic, the partitions of its next messages."""
        return {
            topic: self._runs(topic, count) if topic in self._job_topics else itertools.repeat(BY_KEY)
            for topic, count in counts.items()
        }

    def _runs(self, topic: str, partitions: int) -> Iterator[int]:
        for turn in self._turns[topic]:
            yield from itertools.repeat(turn % partitions, self._run)
