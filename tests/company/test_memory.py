import asyncio
import contextlib
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from bench.large import image_tasks
from bench.rig import peak_megabytes
from cli.stack.throwaway import KINDS
from llmspool.runtime.body_memory import BUDGET_BYTES, BodyMemory
from llmspool.runtime.loops import in_background
from llmspool.settings import Settings
from llmspool.settings.fields import MEGABYTE
from tests.harness import eventually, task_body, unique
from worker.http import Destination, HttpClient, trust

CAP_MEGABYTES = 500
ENDLESS = 2**50


def cap_memory(pid):
    """Beyond it, allocations fail. The limit counts address space, of which threads' stacks hold much unused."""
    process = psutil.Process(pid)
    now = process.memory_info()
    process.rlimit(psutil.RLIMIT_DATA, (now.data - now.rss + CAP_MEGABYTES * MEGABYTE,) * 2)


def test_a_capped_worker_survives_large_endless_and_compressed_answers_and_images(deploy, scripted):
    spool = deploy(*KINDS, max_attempts=1, concurrency=200)
    [worker] = spool.running("worker")
    spool.api.run()
    cap_memory(worker.pid)
    gate = unique()
    packed = gzip.compress(bytes(20 * MEGABYTE)).decode("latin-1")
    steps = {
        "large": [{"stream": 16 * MEGABYTE - 1024}] * 3,
        "endless": [{"stream": ENDLESS}] * 40,
        "packed": [{"raw": packed, "headers": {"content-encoding": "gzip"}}] * 30,
        "headers": [{"headers": {"padding": "." * 10_000}}, {"headers": {f"h{n}": "." for n in range(200)}}],
    }
    spool.api.submit_many(
        [task_body(step | {"gate": gate}, external_id=name) for name in steps for step in steps[name]]
    )
    for task in image_tasks(18, {"gate": gate}):
        spool.api.expect(202, "POST", "/tasks", json=task | {"external_id": "image"})
    eventually(lambda: spool.count("tasks", "status = 'running'") >= 75 + 16)
    # The images that wait for memory hold up no small task, and an endless reply no webhook.
    assert spool.api.run(webhook_url=scripted.webhook_url(unique(), {"stream": ENDLESS}))["status"] == "succeeded"
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'"))

    assert spool.count("tasks", "status = 'queued'") == 2

    scripted.open_gate(gate)
    eventually(lambda: spool.count("tasks", "finished_at IS NULL") == 0)
    ends = "SELECT external_id, left(error_message, 30), count(*) FROM tasks WHERE external_id > '' GROUP BY 1, 2"
    assert sorted(spool.sql(ends)) == [
        ("endless", "The response is over the size ", 40),
        ("headers", "The connection failed before t", 2),
        ("image", None, 18),
        ("large", None, 3),
        ("packed", "The response is compressed, wh", 30),
    ]
    assert spool.count("tasks", "attempts > 1") == 0
    assert peak_megabytes(worker.pid) < CAP_MEGABYTES


def test_a_capped_api_takes_many_large_bodies_at_once(deploy):
    spool = deploy("api")
    spool.api.submit()
    cap_memory(spool.roles[0].pid)
    good = json.dumps({"prompt": "😀" + "x" * (15 * MEGABYTE)}).encode()

    def send(number):
        body = [good, good[:-1], (b" " * MEGABYTE for _ in range(17))][number % 3]
        return spool.api.post("/tasks", content=body).status_code

    with ThreadPoolExecutor(45) as pool:
        assert list(pool.map(send, range(45))) == [202, 400, 413] * 15
    assert peak_megabytes(spool.roles[0].pid) < CAP_MEGABYTES


async def test_beyond_the_budget_one_answer_is_read_at_a_time():
    memory, read = BodyMemory(), []

    async def answer(name, size):
        await memory.take(size)
        read.append(name)
        await asyncio.Future()

    async def after_a_few_turns():
        for _ in range(5):
            await asyncio.sleep(0)
        return "".join(read)

    sizes = {"a": BUDGET_BYTES, "b": MEGABYTE, "c": MEGABYTE, "d": MEGABYTE, "e": MEGABYTE}
    readers = {name: asyncio.create_task(answer(name, size)) for name, size in sizes.items()}
    assert await after_a_few_turns() == "ab"
    readers["b"].cancel()
    assert await after_a_few_turns() == "abc"
    readers["a"].cancel()
    assert await after_a_few_turns() == "abcde"
    for reader in readers.values():
        reader.cancel()


async def test_a_small_answer_passes_large_ones_that_wait_for_memory(scripted):
    async with contextlib.aclosing(HttpClient(trust(Settings()))) as http:
        key, read = unique(), asyncio.Queue()

        async def call(number, step):
            url = httpx.URL(scripted.webhook_url(f"{key}-{number}", step))
            return await http.post(Destination(url), {}, b"{}", seconds=60, max_bytes=16 * MEGABYTE)

        async def call_and_never_store(number):
            read.put_nowait(await call(number, {"stream": 15 * MEGABYTE}))
            await asyncio.Future()

        async with in_background(*map(call_and_never_store, range(6))):
            await read.get()
            assert (await call("small", {"size": 200_000})).whole
            assert read.qsize() <= 2
