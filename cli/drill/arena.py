"""The stack that the drill breaks: three brokers, PostgreSQL, the scripted server and two of each role."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psycopg
from confluent_kafka import KafkaException

from cli.scripted.process import Scripted
from cli.stack.errors import StackError
from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from cli.stack.roles import LLMSPOOL, Role
from cli.stack.throwaway import KINDS, Kind, Throwaway
from llmspool.kafka.clients import new_admin

Value = TypeVar("Value")

PIPELINE = {
    "source": "drill.records",
    "start": "earliest",
    "prompt": "{{ key }}",
    "external_id": "key",
    "params": {"script": [{"delay": 0.1}]},
    "output": "drill.answers",
}


class Timing(NamedTuple):
    lease: float
    session: float
    long_outage: float
    patience: float  # With no task ending for this long, the rest count as lost.


REAL = Timing(lease=15, session=10, long_outage=120, patience=120)  # The lease and session are the defaults.
QUICK = Timing(lease=4, session=6, long_outage=10, patience=60)


class Arena:
    source, output = str(PIPELINE["source"]), str(PIPELINE["output"])

    def __init__(self, folder: Path, timing: Timing, without: str | None) -> None:
        self.timing = timing
        self.postgres, self.kafka, self.scripted = Postgres(folder), Kafka(folder, 3), Scripted(folder, receivers=4)
        self._without = without
        session_ms = int(timing.session * 1000)
        self.kafka_properties = {"session.timeout.ms": session_ms, "max.poll.interval.ms": session_ms}
        self.spool = Throwaway(
            folder,
            self.postgres,
            self.kafka,
            self.scripted,
            concurrency=200,
            lease_seconds=timing.lease,
            retry_base_seconds=0.2,
            topic_partitions=6,
            # Never reached, but each claim then goes through the model's gate.
            models={"default": {"base_url": self.scripted.base_url, "name": "scripted", "concurrency": 10_000}},
            model_base_url=None,
            kafka=self.kafka_properties,
            pipelines={"drill": PIPELINE},
        )
        # With so low a cap, the second API stores tasks the other way: under a lock, counting them.
        self.roles = {kind: [self.new_role(kind), self.new_role(kind, max_unfinished=150_000)] for kind in KINDS}
        self.jobs_topic = self.spool.topics.task_queues[0].topic

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as parts:
            for broker in self.kafka.brokers:
                parts.callback(broker.kill)
            parts.callback(self.postgres.stop)
            parts.callback(self.scripted.kill)
            parts.callback(self.spool.close)
            self.postgres.start()
            self.kafka.start()
            self.scripted.start()
            self.kafka_admin = new_admin(self.spool.settings)
            self.spool.migrate()
            self.start(self.every_role)
            yield

    @property
    def every_role(self) -> list[Role]:
        return [role for roles in self.roles.values() for role in roles]

    def new_role(self, kind: Kind, **settings: Any) -> Role:
        role = self.spool.add_role(kind, **settings)
        if self._without:
            role.command = [
                sys.executable,
                "-P",
                "-m",
                "cli.drill.sabotage",
                self._without,
                *role.command[len(LLMSPOOL) :],
            ]
        return role

    def start(self, roles: Sequence[Role]) -> None:
        for role in roles:
            role.start()
        for role in roles:
            role.wait_ready()

    def count(self, rows: str, *parameters: Any) -> int:
        return int(self.spool.sql(f"SELECT count(*) FROM {rows}", *parameters)[0][0])

    def until(self, what: str, check: Callable[[], Value | None]) -> Value:
        """The first true value of `check`, which may fail while PostgreSQL or Kafka comes back."""
        deadline = time.monotonic() + self.timing.patience
        while time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError, KafkaException):
                if value := check():
                    return value
            time.sleep(0.1)
        raise StackError(f"gave up waiting for {what}")

    def until_replicas_are_in_sync(self) -> None:
        def in_sync() -> bool:
            topics = self.kafka_admin.list_topics(timeout=5).topics.values()
            return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

        self.until("every replica to catch up", in_sync)
