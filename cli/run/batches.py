"""Sends what is due, and collects the results. It can be killed between any two steps.

A part goes in three steps: upload the file, which costs nothing; note it in the journal; ask for its batch,
under a key made from the file. So a resumed run either finds that batch, or makes the only one there will be.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from cli.client import ClientError, Refused
from cli.run.display import Display
from cli.run.journal import Due, Journal, Part
from cli.run.results import state_of
from cli.run.server import Json, Server

PART_LINES = 50_000
PART_BYTES = 64 * 1024 * 1024
ENDED = ("completed", "failed", "expired", "cancelled")
CANCELLED = "cancelled", "Cancelled before it ran."


class Batches:
    def __init__(self, server: Server, journal: Journal, display: Display) -> None:
        self._server, self._journal, self._display = server, journal, display
        self._part_lines = PART_LINES
        self._rows = journal.rows_by_state()

    def catch_up(self, give_up_lost: bool = False) -> None:
        """Learns what became of earlier runs' batches. It starts nothing."""
        for part in self._journal.open_parts():
            try:
                started = part if part.batch_id else self._find(part)
                if started and self._collect(started)["status"] == "cancelling":
                    self._await_end(part)
            except Refused as refusal:
                if refusal.status not in (404, 409):  # The batch is unknown, or its output has expired.
                    raise
                needed, other = self._journal.unanswered(part)
                if (needed and give_up_lost) or not (needed or other):
                    self._journal.end(part, {}, None)
                elif needed:
                    raise ClientError(
                        f"The server has no answers of {part.batch_id}, which an earlier run sent. Use the same "
                        "server and key as then. If they are gone for good, --retry-failed sends its rows again."
                    ) from None

    def settle_unstarted(self, resume: bool) -> None:
        """A part with no batch yet is started if all of it is still needed, and is otherwise withdrawn."""
        for part in self._journal.open_parts():
            if part.batch_id is not None:
                continue
            if resume and not self._journal.unanswered(part)[1]:
                with suppress(Refused):  # Its file has expired, and its rows are due again.
                    self._start(part)
                continue
            self._server.delete(part.file_id)  # A request for its batch may still be on its way.
            if not self._find(part):
                self._journal.end(part, {}, None)

    def cancel(self) -> int:
        """Stops every batch of the journal, and keeps the answers so far. Gives the number of batches."""
        parts = [part for part in self._journal.open_parts() if self._server.cancel(part.batch_id or "")]
        for part in parts:
            self._await_end(part)
        return len(parts)

    def finish(self) -> None:
        """Returns when every row of this run has its result."""
        with self._display.progress():
            self._rows = self._journal.rows_by_state()
            while self._rows["due"] or self._rows["sent"]:
                self._show(self._journal.parts_in_use(), None)
                while due := self._journal.due():
                    self._send(due[0])
                self._follow()

    def _follow(self) -> None:
        """Until nothing is awaited, or a refused batch has made requests due again."""
        in_use, self._rows = self._journal.parts_in_use(), self._journal.rows_by_state()
        awaited = {part.id for part in self._journal.open_parts() if self._journal.unanswered(part)[0]}
        for _ in _paced():
            batches = self._collect_all(awaited)
            self._show(in_use, next(filter(None, (batch["waiting"] for batch in batches)), None))
            if self._rows["due"] or not self._rows["sent"]:
                break
        self._collect_all(awaited)  # For the cost of the last results.
        self._show(in_use, None)

    def _show(self, parts: set[int], waiting: str | None) -> None:
        self._display.update(self._rows, self._journal.cost(parts), waiting)

    def _send(self, due: Due) -> None:
        with tempfile.TemporaryFile() as file:
            keys = self._fill(file, due)
            try:
                file_id = self._server.upload(file)
            except Refused as refusal:
                if refusal.status != 413:
                    raise
                if len(keys) == 1:
                    self._journal.refuse(keys[0], f"The row is too large for the server. {refusal}")
                    self._part_lines = PART_LINES
                else:
                    self._part_lines = len(keys) // 2
                return
        self._start(self._journal.add_part(file_id, due.endpoint, keys))

    def _start(self, part: Part) -> None:
        try:
            self._journal.started(part, self._server.start(part.file_id, part.endpoint)["id"])
        except Refused:
            if not self._find(part):  # A refusal may follow a request whose answer was lost.
                self._journal.end(part, {}, None)
                raise

    def _find(self, part: Part) -> Part | None:
        batch = self._server.batch_of(part.file_id)
        return self._journal.started(part, batch["id"]) if batch else None

    def _fill(self, file: IO[bytes], due: Due) -> list[str]:
        keys = []
        for key, line in self._journal.due_lines(due):
            keys.append(key)
            file.write(line)
            if len(keys) == self._part_lines or file.tell() >= PART_BYTES:
                break
        file.flush()
        return keys

    def _await_end(self, part: Part) -> None:
        for _ in _paced():
            if all(batch["status"] in ENDED for batch in self._collect_all({part.id})):
                return

    def _collect_all(self, parts: set[int]) -> list[Json]:
        return [self._collect(part) for part in self._journal.open_parts() if part.id in parts]

    def _collect(self, part: Part) -> Json:
        # The batch is read first: if it had ended by then, no result can come after those read next.
        batch = self._server.batch(part.batch_id or "")
        for results, cursor in self._server.results(batch["id"], part.cursor):
            arrived = self._journal.store(part, [(state_of(each), each) for each in results], cursor)
            self._rows.update(arrived)
            self._rows["sent"] -= arrived.total()
        self._journal.note_cost(part, batch["cost"])
        if batch["status"] in ENDED:
            self._end(part, batch)
        return batch

    def _end(self, part: Part, batch: Json) -> None:
        """One line that the server refuses fails its whole batch, before any call. The others go again."""
        errors = (batch.get("errors") or {}).get("data") or []
        if refused := {error["line"]: error["message"] for error in errors if error.get("line")}:
            self._journal.end(part, refused, None)
        elif batch["status"] == "cancelled":
            self._journal.end(part, {}, CANCELLED)
        else:
            self._journal.end(part, {}, ("failed", errors[0]["message"] if errors else "The server has no result."))
        self._rows = self._journal.rows_by_state()


def _paced() -> Iterator[None]:
    """Quick at first, for a short run."""
    started = time.monotonic()
    while True:
        yield
        time.sleep(min(0.05 + (time.monotonic() - started) / 10, 2))
