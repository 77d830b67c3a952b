"""What runs beside the clients' plain tasks during each fault: a pipeline, ordered keys and a batch."""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from cli.drill.arena import Arena
from cli.drill.audit import Announcement
from cli.drill.clients import Body, Clients
from cli.drill.scene import Scene
from llmspool.kafka.clients import new_consumer, new_producer
from llmspool.kafka.offsets import GroupObserver

TASKS_OF_A_KEY = 50
STEPS = 10  # Each workload's share of a fault is sent in so many parts.
Announcements = dict[str, list[Announcement]]


class Sizes(NamedTuple):
    tasks: int
    records: int
    keys: int
    lines: int

    def share(self, number: int, faults: int) -> "Sizes":
        return Sizes(*(total // faults + (number <= total % faults) for total in self))


class Records:
    """Records on the pipeline's source. Each that Kafka acknowledged must become one task, with a result event."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._producer = new_producer(arena.spool.settings, ack_timeout_seconds=600)
        self.keys: list[str] = []

    def send(self, scene: Scene, count: int, seconds: float) -> None:
        keys = [f"{scene.prefix}record-{number}." for number in range(count)]
        for step in range(STEPS):
            for key in keys[step::STEPS]:
                self._producer.produce(
                    self._arena.source,
                    json.dumps({"key": key}),
                    on_delivery=partial(self._delivered, key),
                )
            time.sleep(seconds / STEPS)
        self._producer.flush()

    def _delivered(self, key: str, error: object, _message: object) -> None:
        if error is None:
            self.keys.append(key)

    def events(self) -> Announcements:
        arena, found = self._arena, defaultdict(list)
        observer = GroupObserver(arena.spool.settings, "drill")
        ends = arena.until("the output's end offsets", lambda: observer.progress([arena.output]))
        with contextlib.closing(new_consumer(arena.spool.settings, "drill")) as consumer:
            consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in ends])
            left = sum(each.end for each in ends.values())
            while left:
                for message in arena.until("the result events", lambda: consumer.consume(min(left, 1000), 1)):  # noqa: B023
                    if not message.error():
                        event, left = json.loads(message.value() or b""), left - 1
                        found[event["data"]["external_id"]].append(Announcement(event["id"], event["data"]))
        return found


class OrderedKeys:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self.lines: list[list[str]] = []  # For each ordering key, its tasks' keys in the order sent.

    def send(self, scene: Scene, count: int, seconds: float) -> None:
        def body(line: int, place: int) -> Body:
            call = {"delay": round(scene.chance.uniform(0, 0.05), 3)}
            script: list[Body] = [{"status": 503}, call] if scene.chance.random() < 0.02 else [call]
            key = f"{scene.prefix}line-{line}"
            return self._clients.body(f"{key}-{place}.", scene.chance, script) | {"ordering_key": key}

        lines = [[body(line, place) for place in range(TASKS_OF_A_KEY)] for line in range(count)]
        self.lines += [[each["prompt"] for each in line] for line in lines]
        size = TASKS_OF_A_KEY // STEPS
        for start in range(0, TASKS_OF_A_KEY, size):
            bodies = [each for line in lines for each in line[start : start + size]]
            for first in range(0, len(bodies), 500):
                self._clients.send(bodies[first : first + 500])
            time.sleep(seconds / STEPS)


class Batches:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._ids: list[str] = []
        self.keys: list[str] = []

    def send(self, scene: Scene, count: int, _seconds: float) -> None:
        if not count:
            return
        keys = [f"{scene.prefix}batch-{number}." for number in range(count)]
        once = {"idempotency-key": scene.prefix}
        upload = {"file": ("drill.jsonl", self._file(keys))}
        if file := self._clients.insist("/v1/files", headers=once, data={"purpose": "batch"}, files=upload):
            wanted = {"input_file_id": file["id"], "endpoint": "/v1/chat/completions", "completion_window": "24h"}
            if batch := self._clients.insist("/v1/batches", headers=once, json=wanted):
                self._ids.append(batch["id"])
                self.keys += keys

    @staticmethod
    def _file(keys: Sequence[str]) -> bytes:
        def line(key: str) -> Body:
            body = {"model": "default", "messages": [{"role": "user", "content": key}], "script": [{"delay": 0.3}]}
            return {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}

        return "".join(f"{json.dumps(line(key))}\n" for key in keys).encode()

    def output(self) -> Announcements:
        found = defaultdict(list)
        for batch_id in self._ids:
            file_id = self._clients.read(f"/v1/batches/{batch_id}")["output_file_id"]
            lines = self._clients.get(f"/v1/files/{file_id}/content").text.splitlines() if file_id else []
            for number, line in enumerate(map(json.loads, lines)):
                response = line["response"]
                said = {"id": response["request_id"], "text": response["body"]["choices"][0]["message"]["content"]}
                found[line["custom_id"]].append(Announcement(f"{batch_id} {number}", said))
        return found
