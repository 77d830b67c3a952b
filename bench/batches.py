"""Batches: their cost for each line, and large files."""

import contextlib
import http.client
import itertools
import time
from collections.abc import Iterator
from typing import Any

import httpx
import orjson
import psutil

from bench.rig import Rig, peak_megabytes, prompts
from bench.scenarios import SLOTS, Figures
from cli.stack.throwaway import KINDS, Throwaway

CHAT = "/v1/chat/completions"
FORM_START = (
    b'--x\r\ncontent-disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
    b'--x\r\ncontent-disposition: form-data; name="file"; filename="bench.jsonl"\r\n\r\n'
)
FORM_END = b"\r\n--x--\r\n"
FORM = {"content-type": "multipart/form-data; boundary=x"}


def form(count: int, prompt_bytes: int) -> Iterator[bytes]:
    """Made as it is sent, a thousand lines at a time."""
    texts = [prompt[8:] for prompt in prompts(min(count, 1000), prompt_bytes)]
    yield FORM_START
    for start in range(0, count, 1000):
        bodies = (
            (f"line-{number}", {"messages": [{"role": "user", "content": f"{number:08}{text}"}]})
            for number, text in zip(range(start, count), texts, strict=False)
        )
        lines = ({"custom_id": name, "method": "POST", "url": CHAT, "body": body} for name, body in bodies)
        yield b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)
    yield FORM_END


@contextlib.contextmanager
def warm(rig: Rig) -> Iterator[tuple[Throwaway, httpx.Client]]:
    with rig.deployment(concurrency=SLOTS) as spool, spool.client() as client:
        until(client, create(client, upload(client, form(1, 900))), "completed")
        yield spool, client


def upload(client: httpx.Client, content: Any) -> dict[str, Any]:
    return client.post("/v1/files", content=content, headers=FORM).raise_for_status().json()


def create(client: httpx.Client, file: dict[str, Any]) -> dict[str, Any]:
    wanted = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
    return client.post("/v1/batches", json=wanted).raise_for_status().json()


def until(client: httpx.Client, batch: dict[str, Any], status: str, seconds: float = 1200) -> dict[str, Any]:
    """A batch counts as running once a line has been answered."""
    deadline = time.monotonic() + seconds
    while not (batch["request_counts"]["completed"] if status == "running" else batch["status"] == status):
        if batch["status"] == "failed" or batch["request_counts"]["failed"] or time.monotonic() > deadline:
            raise RuntimeError(f"The batch is {batch['status']}, with {batch['request_counts']}.")
        time.sleep(0.1)
        batch = client.get(f"/v1/batches/{batch['id']}").raise_for_status().json()
    return batch


def batch_file(rig: Rig, count: int = 30_000, size: int = 900) -> Figures:
    """As bulk_posts, as one batch: from the start of the upload until the output file is whole."""
    content = list(form(count, size))
    with warm(rig) as (spool, client):
        cpu_before, started = rig.cpu_seconds(spool), time.time()
        until(client, create(client, upload(client, iter(content))), "completed")
        cpu = rig.cpu_seconds(spool)
        seconds = spool.sql("SELECT max(ended_at) FROM batches")[0][0].timestamp() - started
        figures = {"seconds": seconds, "tasks/s": count / seconds}
        return figures | {f"µs {name}": (cpu[name] - cpu_before[name]) / count * 1e6 for name in cpu}


def whole_batch(rig: Rig, count: int) -> Figures:
    with warm(rig) as (spool, client):
        pids = {kind: spool.running(kind)[0].pid for kind in KINDS}
        before = {kind: psutil.Process(pid).memory_info().rss / 2**20 for kind, pid in pids.items()}
        started = time.monotonic()
        file = upload(client, form(count, 3880))
        uploaded = time.monotonic()
        batch = until(client, create(client, file), "running")
        running = time.monotonic()
        batch = until(client, batch, "completed")
        completed = time.monotonic()
        with client.stream("GET", f"/v1/files/{batch['output_file_id']}/content") as download:
            if sum(piece.count(b"\n") for piece in download.iter_raw()) != count:
                raise RuntimeError("The output file does not have a line for each request.")
        return {
            "file MB": file["bytes"] / 1e6,
            "seconds to upload": uploaded - started,
            "seconds then to running": running - uploaded,
            "seconds then to the end": completed - running,
            "seconds to download": time.monotonic() - completed,
            **{f"{kind} MB added": peak_megabytes(pid) - before[kind] for kind, pid in pids.items()},
        }


def large_batch(rig: Rig) -> Figures:
    """50,000 lines, 200 MB. Target: running within 10 s of its upload, and under 100 MB added to any process."""
    return whole_batch(rig, 50_000)


def huge_batch(rig: Rig) -> Figures:
    """500,000 lines, 2 GB. Target: about ten times as long as large_batch, and no more memory."""
    return whole_batch(rig, 500_000)


def refused_files(rig: Rig) -> Figures:
    """The time to a 413: for a stated length over the limit, and for one short line too many."""
    with warm(rig) as (spool, client):
        connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
        headers = FORM | {"authorization": client.headers["authorization"], "content-length": str(3 * 2**30)}
        started = time.monotonic()
        with contextlib.closing(connection):
            connection.request("POST", "/v1/files", FORM_START, headers)
            statuses = [connection.getresponse().status]
        too_large = time.monotonic()
        lines = itertools.repeat(b"{}\n" * 1000, spool.settings.max_file_lines // 1000 + 1)
        content = itertools.chain([FORM_START], lines, [FORM_END])
        statuses.append(client.post("/v1/files", content=content, headers=FORM).status_code)
        if statuses != [413, 413]:
            raise RuntimeError(f"The API answered {statuses}.")
        return {"ms for 3 GB": (too_large - started) * 1000, "ms for the lines": (time.monotonic() - too_large) * 1000}


SCENARIOS = {each.__name__: each for each in (batch_file, large_batch, huge_batch, refused_files)}
