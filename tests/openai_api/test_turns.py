"""The relay's part, played by the test."""

import json

import pytest

from llmspool.batches.advance import advance
from llmspool.batches.chunks import Chunk, write_chunk
from llmspool.batches.feed import feed
from llmspool.batches.files import delete_file, read_content, read_file
from llmspool.batches.ids import BATCH, FILE
from llmspool.batches.manage import NewBatch, create_batch
from llmspool.batches.results import read_results
from llmspool.batches.turn import Overtaken, take_turn
from llmspool.batches.upload import Upload
from llmspool.batches.view import read_batch
from llmspool.jobs.outcomes import Success
from llmspool.tasks.erase import erase
from relay.sweeps.batches import sweep_files
from tests.openai_api.conftest import CHAT, jsonl, line
from tests.providers.exchange import chat, provider, read
from tests.verbs import TENANT, claim, report

ANSWER = Success(result=json.dumps(read(provider(), chat()).answer).encode(), response=json.dumps(chat()).encode())


async def start(spool, content, **fields):
    upload = Upload(spool, "default", None)
    await upload.write(content)
    file = await upload.finish("input.jsonl", None)
    wanted = NewBatch(input_file_id=file.id, endpoint=CHAT, completion_window="none", **fields)
    batch_id = BATCH.stored((await create_batch(spool, "default", wanted, None)).id)
    await advance(spool, batch_id)
    return batch_id, FILE.stored(file.id)


async def sweep(spool):
    while await sweep_files(spool) == 0:
        pass


async def test_a_batch_survives_a_lost_relay_and_an_erased_task_and_in_time_leaves_nothing(spool):
    lines = jsonl(line(str(number)) for number in range(5))
    batch_id, file_id = await start(spool, lines, webhook_url="https://example.com/hook")
    frozen = await take_turn(spool, batch_id)
    await feed(spool, frozen, TENANT, 2)
    assert await advance(spool, batch_id) is None

    await delete_file(spool, None, file_id)
    spool.sql("UPDATE batches SET busy_until = now()")
    await advance(spool, batch_id)
    with pytest.raises(Overtaken):
        await feed(spool, frozen, TENANT, 2)
    ids = [str(task_id) for (task_id,) in spool.sql("SELECT id FROM tasks ORDER BY id")]
    assert len(ids) == 5

    await report(spool, await claim(spool, ids[:4]), ANSWER)
    await erase(spool, None, ids[3])
    await erase(spool, None, ids[4])
    await advance(spool, batch_id)
    batch = await read_batch(spool.db, None, batch_id)
    results = map(json.loads, (await read_results(spool.db, None, batch_id, 0, 10)).lines)
    assert {each["custom_id"]: each["error"] and each["error"]["code"] for each in results} == {
        **dict.fromkeys("012"),
        "3": "task_erased",
        "4": "batch_cancelled",
    }
    assert batch.status == "completed"

    await sweep(spool)
    assert [spool.deployment.count(table) for table in ("files", "tasks", "deliveries")] == [2, 3, 1]
    spool.sql("UPDATE batches SET ended_at = '2020-01-01'")
    await sweep(spool)
    assert spool.deployment.count("batches") == 1
    spool.sql("UPDATE files SET expires_at = now()")
    await sweep(spool)
    for table in ("batches", "batch_lines", "batch_checks", "files", "file_chunks", "tasks", "deliveries"):
        assert spool.deployment.count(table) == 0, table


async def test_lines_keep_their_numbers_across_chunks_and_turns(spool, monkeypatch):
    monkeypatch.setattr("llmspool.batches.upload.CHUNK_BYTES", 100)
    monkeypatch.setattr("llmspool.batches.check.TURN_LINES", 3)
    for ending in (b"\n", b"\r\n", b"\r"):
        content = jsonl(line(name) for name in "abcdeb").replace(b"\n", ending * 2).strip()
        upload = Upload(spool, "default", None)
        for at in range(len(content)):
            await upload.write(content[at : at + 1])
        file = await read_file(spool.db, None, FILE.stored((await upload.finish("input.jsonl", None)).id))
        assert b"".join([piece async for piece in read_content(spool.db, file)]) == content
        wanted = NewBatch(input_file_id=file.id, endpoint=CHAT, completion_window="1h")
        batch_id = BATCH.stored((await create_batch(spool, "default", wanted, None)).id)
        while await advance(spool, batch_id) == 0:
            pass
        [error] = (await read_batch(spool.db, None, batch_id)).errors.data
        assert (error.line, error.message) == (11, "custom_id: line 3 has the same")


async def test_a_file_reads_whole_across_a_gap_in_its_line_numbers(spool):
    """As a batch's error file has, whose lines are numbered together with those of its output."""
    upload = Upload(spool, "default", None)
    await upload.write(b"first\n")
    file_id = FILE.stored((await upload.finish("errors.jsonl", None)).id)
    async with spool.db.transaction() as tx:
        await write_chunk(tx, file_id, Chunk(100_000, 1, b"last\n"))
    pieces = read_content(spool.db, await read_file(spool.db, None, file_id))
    assert b"".join([piece async for piece in pieces]) == b"first\nlast\n"
