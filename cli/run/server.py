"""The Files and Batches API, through any passing outage."""

import time
import uuid
from collections.abc import Callable, Iterator
from typing import IO, Any

from cli.client import Client, ClientError, Refused, Unavailable, path_of

OUTAGE_SECONDS = 3600
RESULTS_A_PAGE = 500
Json = dict[str, Any]


class Server:
    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        # Not waited for: a server that has never answered is more likely a wrong address than an outage.
        self.models: list[Json] = client.get("/v1/models")["data"]

    def upload(self, lines: IO[bytes]) -> str:
        key = {"idempotency-key": str(uuid.uuid4())}
        file = {"file": ("rows.jsonl", lines)}
        return str(self._send("POST", "/v1/files", files=file, data={"purpose": "batch"}, headers=key)["id"])

    def start(self, file_id: str, endpoint: str) -> Json:
        """A file makes one batch, however often this is called."""
        batch = {"input_file_id": file_id, "endpoint": endpoint, "completion_window": "none"}
        return self._send("POST", "/v1/batches", json=batch, headers={"idempotency-key": f"run-{file_id}"})

    def batch_of(self, file_id: str) -> Json | None:
        query: Json = {"limit": 100}
        while True:
            page = self._send("GET", "/v1/batches", params=query)
            found = next((batch for batch in page["data"] if batch["input_file_id"] == file_id), None)
            if found or not page["has_more"]:
                return found
            query["after"] = page["last_id"]

    def batch(self, batch_id: str) -> Json:
        return self._send("GET", path_of("v1", "batches", batch_id))

    def results(self, batch_id: str, cursor: str | None) -> Iterator[tuple[list[Json], str]]:
        """Pages, each with the cursor that follows it."""
        while True:
            query = {"limit": RESULTS_A_PAGE} | ({"after": cursor} if cursor else {})
            page = self._send("GET", path_of("v1", "batches", batch_id, "results"), params=query)
            if page["data"]:
                yield page["data"], (cursor := page["last_id"])
            if not page["has_more"]:
                return

    def cancel(self, batch_id: str) -> bool:
        """False if it has ended, or is gone."""
        return self._unless_too_late("POST", path_of("v1", "batches", batch_id, "cancel"))

    def delete(self, file_id: str) -> None:
        self._unless_too_late("DELETE", path_of("v1", "files", file_id))

    def _unless_too_late(self, method: str, path: str) -> bool:
        try:
            self._send(method, path)
        except Refused as refusal:
            if refusal.status in (404, 409):
                return False
            raise
        return True

    def _send(self, method: str, path: str, **request: Any) -> Json:
        waited = 0.0
        while True:
            try:
                answer: Json = self._client.send(method, path, **request)
            except Unavailable as error:
                if waited > OUTAGE_SECONDS:
                    raise ClientError(f"{error} Run the same command again later: it will resume.") from None
                if not waited:
                    self._say(f"Waiting for the server. {error}")
                time.sleep(pause := min(0.1 + waited / 2, 10))
                waited += pause
            else:
                return answer
