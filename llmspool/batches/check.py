"""Checks a batch's whole input before any of it runs.

As at OpenAI, a line that is not a request for this batch fails the batch, and a wrong field in a body only its line.
"""

import codecs
import hashlib
from typing import Any

from pydantic_core import from_json, to_json

from llmspool.batches.finish import finish
from llmspool.batches.lines import Input, Line
from llmspool.batches.turn import Turn
from llmspool.db.database import Transaction, array
from llmspool.json_input import parse_model
from llmspool.refusals import Invalid, Malformed, Refusal
from llmspool.spool import Spool
from llmspool.tasks.admission import choose_model
from llmspool.tenants.tenant import Tenant

MAX_ERRORS = 100
TURN_LINES = 10_000


class _BadLine(Exception):
    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        self.error = {"code": code, "message": message, "param": param}


async def check_some(spool: Spool, turn: Turn, tenant: Tenant) -> None:
    errors: list[dict[str, Any]] = from_json(turn.errors or b"[]")
    source, numbers, digests = Input(spool.db, turn), [], []
    async for number, raw in source.lines(TURN_LINES):
        try:
            custom_id = _check_line(spool, turn, tenant, raw)
        except _BadLine as bad:
            errors += [bad.error | {"line": number}] if len(errors) < MAX_ERRORS else []
            continue
        numbers.append(str(number))
        digests.append(str(int.from_bytes(hashlib.blake2b(custom_id.encode(), digest_size=8).digest(), signed=True)))
    turn.total += len(numbers)
    done = source.at_end or len(errors) == MAX_ERRORS
    async with spool.db.transaction() as tx:
        await turn.save(tx)
        if numbers:
            await tx.execute(
                "INSERT INTO llmspool.batch_checks VALUES (%(id)s, %(last)s, %(lines)s::int[], %(digests)s::bigint[])",
                {"id": turn.id, "last": turn.last_line, "lines": array(numbers), "digests": array(digests)},
            )
        if done:
            errors += await _repeated_ids(tx, turn.id)
            if not (errors or turn.total):
                errors.append(_BadLine("empty_file", "The file holds no request.").error | {"line": None})
            turn.last_line, turn.total = 0, 0 if errors else turn.total
        turn.errors = to_json(sorted(errors, key=lambda error: error["line"])[:MAX_ERRORS]) if errors else None
        await turn.save(tx)
        if done and errors:
            await finish(tx, spool, turn)
        elif done:
            await tx.execute(
                """
                UPDATE llmspool.batches SET in_progress_at = now(),
                    status = CASE status WHEN 'validating' THEN 'in_progress' ELSE status END
                WHERE id = %(id)s
                """,
                {"id": turn.id},
            )


def _check_line(spool: Spool, turn: Turn, tenant: Tenant, raw: bytes) -> str:
    """Returns its custom id. The first sound line sets the batch's model."""
    try:
        line = parse_model(Line, raw)
    except Refusal as refusal:
        raise _unreadable(raw, refusal) from None
    if line.method.upper() != "POST":
        raise _BadLine("invalid_method", "method: must be POST", "method")
    if line.url != turn.endpoint:
        raise _BadLine("invalid_url", f"url: must be the batch's endpoint, {turn.endpoint}", "url")
    if line.body.get("stream"):
        raise _BadLine("streaming_unsupported", "body.stream: a batch cannot stream", "body.stream")
    asked = line.body.get("model")
    try:
        model = choose_model(spool.settings, tenant, asked if asked is None else str(asked), "body.")
    except Refusal as refusal:
        raise _BadLine("model_not_found", str(refusal), "body.model") from None
    turn.model = turn.model or model
    if model != turn.model:
        raise _BadLine("mismatched_model", f"body.model: a batch has one model, here {turn.model}", "body.model")
    return line.custom_id


def _unreadable(raw: bytes, refusal: Refusal) -> _BadLine:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:2]:
        return _BadLine("invalid_json_line", "The file is not UTF-8, and looks like UTF-16. Save it as UTF-8.")
    try:
        raw.decode()
    except UnicodeDecodeError:
        return _BadLine("invalid_json_line", "The line is not UTF-8. Save the file as UTF-8.")
    if isinstance(refusal, Malformed) or not raw.lstrip().startswith(b"{"):
        problem = refusal.errors[0].message.replace("line 1 ", "") if isinstance(refusal, Invalid) else refusal
        return _BadLine("invalid_json_line", f"Each line must be one whole JSON object. {problem}")
    if not isinstance(refusal, Invalid):
        return _BadLine("invalid_request", str(refusal))
    field, problem = refusal.errors[0]
    code = "missing_required_parameter" if problem == "Field required" else "invalid_request"
    return _BadLine(code, str(refusal), field)


async def _repeated_ids(tx: Transaction, batch_id: str) -> list[dict[str, Any]]:
    rows = await tx.fetch(
        f"""
        WITH checks AS (DELETE FROM llmspool.batch_checks WHERE batch_id = %(id)s RETURNING lines, digests)
        SELECT min(line), max(line) FROM (SELECT unnest(lines), unnest(digests) FROM checks) AS ids (line, digest)
        GROUP BY digest HAVING count(*) > 1 ORDER BY 2 LIMIT {MAX_ERRORS}
        """,
        {"id": batch_id},
    )
    return [
        _BadLine("duplicate_custom_id", f"custom_id: line {first} has the same", "custom_id").error | {"line": again}
        for first, again in rows
    ]
