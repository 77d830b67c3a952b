"""Clients that send each task until some API accepts it: under one key, or with none, as another task."""

import itertools
import json
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import httpx

from cli.drill.arena import Arena

Body = dict[str, Any]

CONNECTIONS = 8
GIVE_UP_AFTER_SECONDS = 300


class Clients:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._urls = [role.url for role in arena.roles["api"]]
        self._http = httpx.Client(
            headers={"authorization": f"Bearer {arena.spool.api_key}"}, timeout=3, trust_env=False
        )
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        self._closed = threading.Event()
        self.accepted: dict[str, str] = {}  # Each task's prompt, which is also its key, and the id it was given.
        self.surprises: list[str] = []

    def body(self, key: str, chance: random.Random, script: Sequence[Body] | None = None) -> Body:
        """Most calls take under a second. Some fail once, as do some webhooks."""
        call = {"delay": round(min(chance.expovariate(2), 2), 3)}
        hook: list[Body] = [{"status": 500}, {}] if chance.random() < 0.01 else []
        return {
            "prompt": key,
            "idempotency_key": key,
            "external_id": key,
            "params": {"script": script or ([{"status": 503}, call] if chance.random() < 0.02 else [call])},
            "webhook_url": self._arena.scripted.webhook_url(key, *hook, receiver=chance.randrange(4)),
        }

    def send_over(self, bodies: Sequence[Body], seconds: float, chance: random.Random) -> list[Future[None]]:
        """Returns at once. The tasks go out evenly over that time, some singly and some in bulk."""
        began, sending, sent = time.monotonic(), [], 0
        while sent < len(bodies):
            size = chance.choice((1, 1, 1, 1, 20))
            if size == 1 and chance.random() < 0.5:
                del bodies[sent]["idempotency_key"]
            due = began + seconds * sent / len(bodies)
            sending.append(self._pool.submit(self.send, bodies[sent : sent + size], due, chance.randrange(2)))
            sent += size
        return sending

    def send(self, bodies: Sequence[Body], due: float = 0, api: int = 0) -> None:
        path, payload = ("/tasks", bodies[0]) if len(bodies) == 1 else ("/tasks/bulk", {"tasks": bodies})
        self._closed.wait(max(due - time.monotonic(), 0))

        def request(tried: int) -> Body:
            if tried and "idempotency_key" not in bodies[0]:  # It may have been stored, so this is another.
                prompt = bodies[0]["prompt"]
                return {"json": json.loads(json.dumps(bodies[0]).replace(prompt, f"{prompt}{tried}"))}
            return {"json": payload}

        if answer := self._post_until_accepted(path, request, api):
            for task in answer.get("tasks", [answer]):
                self.accepted[task["external_id"]] = task["id"]

    def insist(self, path: str, **request: Any) -> Any:
        """For a request that is safe to repeat."""
        return self._post_until_accepted(path, lambda _tried: request, 0)

    def _post_until_accepted(self, path: str, request: Callable[[int], Body], api: int) -> Any:
        give_up_at = time.monotonic() + GIVE_UP_AFTER_SECONDS
        for tried in itertools.count():
            if self._closed.wait(0.1 if tried else 0) or time.monotonic() > give_up_at:
                break
            try:
                response = self._http.post(self._urls[(api + tried) % len(self._urls)] + path, **request(tried))
            except httpx.TransportError:
                continue
            if response.is_success:
                return response.json()
            if response.status_code != 503:
                self.surprises.append(f"a submission was answered with HTTP {response.status_code}")
                return None
        self.surprises.append("no API would accept a submission")
        return None

    def get(self, path: str, **query: Any) -> httpx.Response:
        return self._http.get(self._urls[0] + path, params=query, timeout=60).raise_for_status()

    def read(self, path: str, **query: Any) -> Any:
        return self.get(path, **query).json()

    def read_tasks(self) -> list[Body]:
        pages = [self.read("/tasks", limit=1000)]
        while cursor := pages[-1]["next"]:
            pages.append(self.read("/tasks", limit=1000, cursor=cursor))
        return [task for page in pages for task in page["data"]]

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
        self._http.close()
