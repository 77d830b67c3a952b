"""What was sent and what came back, kept in a SQLite file so that a run can resume.

A request is known by a hash of all that decides its answer, and not by its row. So rows can be added, moved
or edited between runs, and another prompt, schema or model finds no answers. The rows themselves are in
temporary tables, which SQLite keeps on disk and which vanish with the process.
"""

import hashlib
import json
import os
import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs

from cli.client import ClientError
from cli.run.requests import Request
from cli.run.server import Json
from cli.tables.table import Row

_SET_UP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = DELETE;
    PRAGMA temp_store = FILE;
    BEGIN EXCLUSIVE;
    -- A part is one uploaded file, and its batch once that is known.
    CREATE TABLE IF NOT EXISTS parts (
        id INTEGER PRIMARY KEY, file_id TEXT NOT NULL, endpoint TEXT NOT NULL, batch_id TEXT, cursor TEXT,
        cost REAL, ended INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE IF NOT EXISTS requests (
        key TEXT PRIMARY KEY, part INTEGER NOT NULL, line INTEGER NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('sent', 'answered', 'failed', 'cancelled')), result TEXT
    );
    CREATE INDEX IF NOT EXISTS unanswered ON requests (part, line) WHERE state = 'sent';
    COMMIT;
    CREATE TEMP TABLE rows (row BLOB NOT NULL, key TEXT);
    CREATE TEMP TABLE wanted (
        key TEXT UNIQUE, endpoint TEXT, model TEXT, tokens INTEGER, cap INTEGER, copies INTEGER DEFAULT 1
    );
    CREATE TEMP TABLE lines (id INTEGER PRIMARY KEY, line BLOB);
    CREATE TEMP TABLE due (id INTEGER PRIMARY KEY);
"""


class Part(NamedTuple):
    id: int
    file_id: str
    endpoint: str
    batch_id: str | None
    cursor: str | None


class Due(NamedTuple):
    """The requests to be sent to one endpoint and model."""

    endpoint: str
    model: str
    requests: int
    tokens: int
    cap: int | None  # Of all their answers, if each has one.


def journal_path(table: Path) -> Path:
    """Beside the table, so that it moves with the folder."""
    table = table.resolve()
    beside = table.with_name(f"{table.name}.llmspool")
    if os.access(table.parent, os.W_OK):
        return beside
    folder = platformdirs.user_state_path("llmspool", ensure_exists=True)
    return folder / f"{hashlib.sha256(bytes(table)).hexdigest()[:16]}-{beside.name}"


class Journal:
    """One process at a time holds it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():  # Closing a file drops the process's locks on it.
            path.touch(0o600)
        self._db = sqlite3.connect(path, timeout=0.5)
        try:
            self._db.executescript(_SET_UP)
        except sqlite3.Error as error:
            self._db.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise ClientError(f"Another `llmspool run` is using {path}. Wait for it, or stop it.") from None
            raise ClientError(f"Cannot use the journal {path}: {error}.") from None

    def close(self) -> None:
        self._db.close()

    def plan(self, rows: Iterable[tuple[Row, Request | None]]) -> None:
        with self._db:
            for row, request in rows:
                self._db.execute("INSERT INTO rows VALUES (?, ?)", (pickle.dumps(row), request and request.key))
                if request is None:
                    continue
                added = self._db.execute(
                    "INSERT INTO wanted (key, endpoint, model, tokens, cap) VALUES (?, ?, ?, ?, ?) "
                    "ON CONFLICT DO UPDATE SET copies = copies + 1 RETURNING rowid, copies",
                    (request.key, request.endpoint, request.model, request.tokens, request.cap),
                ).fetchone()
                if added[1] == 1:
                    self._db.execute("INSERT INTO lines VALUES (?, ?)", (added[0], request.line))

    def choose_due(self, retry_failed: bool) -> None:
        with self._db:
            self._db.execute(
                "INSERT OR IGNORE INTO due SELECT wanted.rowid FROM wanted LEFT JOIN requests USING (key) "
                "WHERE state IS NULL OR state = 'cancelled' OR (state = 'failed' AND ?)",
                (retry_failed,),
            )

    def due(self) -> list[Due]:
        found = self._db.execute(
            "SELECT endpoint, model, count(*), sum(tokens), iif(count(cap) = count(*), sum(cap), NULL) "
            "FROM due JOIN wanted ON wanted.rowid = due.id GROUP BY endpoint, model"
        )
        return [Due(*each) for each in found]

    def due_lines(self, due: Due) -> Iterator[tuple[str, bytes]]:
        return self._db.execute(
            "SELECT key, line FROM due CROSS JOIN wanted ON wanted.rowid = due.id CROSS JOIN lines USING (id) "
            "WHERE endpoint = ? AND model = ? ORDER BY due.id",
            (due.endpoint, due.model),
        )

    def add_part(self, file_id: str, endpoint: str, keys: Sequence[str]) -> Part:
        """This is on disk before the batch is asked for, so no batch is ever unknown to the journal."""
        with self._db:
            part = self._db.execute("INSERT INTO parts (file_id, endpoint) VALUES (?, ?)", (file_id, endpoint))
            self._put(part.lastrowid or 0, keys, "sent", None)
        return Part(part.lastrowid or 0, file_id, endpoint, None, None)

    def refuse(self, key: str, message: str) -> None:
        with self._db:
            self._put(0, [key], "failed", _failure(message))

    def _put(self, part: int, keys: Sequence[str], state: str, result: str | None) -> None:
        self._db.executemany(
            "REPLACE INTO requests VALUES (?, ?, ?, ?, ?)",
            ((key, part, line, state, result) for line, key in enumerate(keys, 1)),
        )
        self._db.executemany("DELETE FROM due WHERE id = (SELECT rowid FROM wanted WHERE key = ?)", zip(keys))

    def started(self, part: Part, batch_id: str) -> Part:
        with self._db:
            self._db.execute("UPDATE parts SET batch_id = ? WHERE id = ?", (batch_id, part.id))
        return part._replace(batch_id=batch_id)

    def open_parts(self) -> list[Part]:
        found = self._db.execute("SELECT id, file_id, endpoint, batch_id, cursor FROM parts WHERE NOT ended")
        return [Part(*each) for each in found]

    def unanswered(self, part: Part) -> tuple[int, int]:
        """How many of its requests this run needs, and how many it does not."""
        needed, other = self._db.execute(
            "SELECT count(wanted.key), count(*) - count(wanted.key) FROM requests LEFT JOIN wanted USING (key) "
            "WHERE part = ? AND state = 'sent'",
            (part.id,),
        ).fetchone()
        return needed, other

    def store(self, part: Part, results: Sequence[tuple[str, Json]], cursor: str) -> Counter[str]:
        """Takes each result with its state, and counts the rows that came to each state."""
        rows = Counter[str]()
        with self._db:
            for state, result in results:
                stored = self._db.execute(
                    "UPDATE requests SET state = ?, result = ? WHERE key = ? AND part = ? AND state = 'sent' "
                    "RETURNING (SELECT copies FROM wanted WHERE wanted.key = requests.key)",
                    (state, json.dumps(result), result["custom_id"], part.id),
                )
                rows[state] += sum(copies or 0 for (copies,) in stored)
            self._db.execute("UPDATE parts SET cursor = ? WHERE id = ?", (cursor, part.id))
        return rows

    def note_cost(self, part: Part, cost: float | None) -> None:
        with self._db:
            self._db.execute("UPDATE parts SET cost = ?1 WHERE id = ?2 AND cost IS NOT ?1", (cost, part.id))

    def end(self, part: Part, refused: dict[int, str], others: tuple[str, str] | None) -> None:
        """Fails the lines refused. The others with no result get a state and a message, or else are due again."""
        unanswered = "part = ? AND state = 'sent'"
        with self._db:
            self._db.executemany(
                f"UPDATE requests SET state = 'failed', result = ? WHERE {unanswered} AND line = ?",
                ((_failure(message), part.id, line) for line, message in refused.items()),
            )
            if others:
                self._db.execute(
                    f"UPDATE requests SET state = ?, result = ? WHERE {unanswered}",
                    (others[0], _failure(others[1]), part.id),
                )
            else:
                self._db.execute(
                    f"INSERT OR IGNORE INTO due SELECT wanted.rowid FROM requests JOIN wanted USING (key) "
                    f"WHERE {unanswered}",
                    (part.id,),
                )
                self._db.execute(f"DELETE FROM requests WHERE {unanswered}", (part.id,))
            self._db.execute("UPDATE parts SET ended = 1 WHERE id = ?", (part.id,))

    def rows_by_state(self) -> Counter[str]:
        """Besides the states of a request: `due`, and `unusable` for a row that makes none."""
        found = self._db.execute(
            "SELECT iif(state IS NULL OR wanted.rowid IN due, 'due', state), sum(copies) "
            "FROM wanted LEFT JOIN requests USING (key) GROUP BY 1 "
            "UNION ALL SELECT 'unusable', count(*) FROM rows WHERE key IS NULL"
        )
        return Counter(dict(found))

    def parts_in_use(self) -> set[int]:
        return {part for (part,) in self._db.execute("SELECT DISTINCT part FROM wanted JOIN requests USING (key)")}

    def cost(self, parts: Iterable[int]) -> float | None:
        costs = self._db.execute(
            "SELECT round(sum(cost), 9) FROM parts WHERE id IN (SELECT value FROM json_each(?))",
            (json.dumps([*parts]),),
        )
        cost: float | None = costs.fetchone()[0]
        return cost

    def samples(self, due: Due, most: int = 1000) -> Iterator[tuple[int, Json]]:
        """Answered requests like those: the tokens estimated, and the result."""
        found = self._db.execute(
            "SELECT tokens, result FROM wanted JOIN requests USING (key) "
            "WHERE state = 'answered' AND endpoint = ? AND model = ? LIMIT ?",
            (due.endpoint, due.model, most),
        )
        return ((tokens, json.loads(result)) for tokens, result in found)

    def rows(self) -> Iterator[tuple[Row, Json | None]]:
        found = self._db.execute("SELECT row, result FROM rows LEFT JOIN requests USING (key) ORDER BY rows.rowid")
        return ((pickle.loads(row), result and json.loads(result)) for row, result in found)


def _failure(message: str) -> str:
    return json.dumps(failure(message))


def failure(message: str) -> Json:
    """A result for a row that the model never saw."""
    return {"id": None, "custom_id": None, "response": None, "error": {"code": "not_run", "message": message}}
