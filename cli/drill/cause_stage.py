"""The small stack on which `llmspool drill --causes` stages trouble."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cli.scripted.process import Scripted
from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from cli.stack.throwaway import KINDS, Throwaway
from llmspool.diagnosis.findings import Diagnosis

# What a model has been through stays in its history, so the causes that leave a mark each have their own.
MODELS = ("default", "slow", "throttled", "busy")
WINDOW_SECONDS = 15


class Stage:
    def __init__(self, folder: Path) -> None:
        self.postgres, self.kafka, self.scripted = Postgres(folder), Kafka(folder), Scripted(folder)
        self.spool = Throwaway(
            folder,
            self.postgres,
            self.kafka,
            self.scripted,
            concurrency=20,
            topic_partitions=2,
            models={name: {"base_url": self.scripted.base_url, "name": name} for name in MODELS},
            model_base_url=None,
        )
        self._submitted: list[str] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as parts:
            for stop in (self.kafka.brokers[0].kill, self.postgres.stop, self.scripted.kill, self.spool.close):
                parts.callback(stop)
            for part in (self.postgres, self.kafka, self.scripted):
                part.start()
            self.spool.migrate()
            self.roles = dict(zip(KINDS, self.spool.start(*KINDS), strict=True))
            self.api = parts.enter_context(self.spool.client())
            self.admin = parts.enter_context(self.spool.client(self.spool.admin_key))
            yield

    def submit(self, count: int, model: str = "default", **fields: Any) -> list[str]:
        tasks = [{"prompt": f"{time.time()} {number}", "model": model, **fields} for number in range(count)]
        ids = [
            each["id"]
            for each in self.api.post("/tasks/bulk", json={"tasks": tasks}).raise_for_status().json()["tasks"]
        ]
        self._submitted += ids
        return ids

    def complete(self, count: int, model: str) -> None:
        for task_id in self.submit(count, model):
            self.api.get(f"/tasks/{task_id}", params={"wait": 60}).raise_for_status()
        self._submitted.clear()  # Their attempts are to stay.

    def erase_tasks(self) -> None:
        while self._submitted:
            self.api.delete(f"/tasks/{self._submitted.pop()}").raise_for_status()

    def diagnose(self) -> Diagnosis:
        answer = self.admin.get("/admin/diagnosis", params={"window": WINDOW_SECONDS})
        return Diagnosis.model_validate_json(answer.raise_for_status().content)
