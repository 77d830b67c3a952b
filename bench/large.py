"""A worker's memory under large requests and large answers."""

import base64
import random
from typing import Any

from bench.load import send_all
from bench.rig import Rig, peak_megabytes, wait_until_done
from bench.scenarios import Figures, singles
from llmspool.settings.fields import MEGABYTE


def image_tasks(count: int, *script: dict[str, Any]) -> list[dict[str, Any]]:
    """Each holds an image of 3 MB, which is 4 MB in base64."""
    image = base64.b64encode(random.Random(0).randbytes(3 * MEGABYTE)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
    contents = ([{"type": "text", "text": f"image {number}"}, part] for number in range(count))
    return [{"messages": [{"role": "user", "content": each}], "params": {"script": script}} for each in contents]


def backlog(rig: Rig, tasks: list[dict[str, Any]], **settings: Any) -> Figures:
    """The worker starts once all the tasks are waiting."""
    with rig.deployment(**settings) as spool:
        spool.running("worker")[0].stop()
        send_all(spool.running("api")[0].port, iter(singles(spool, tasks)), 2)
        [worker] = spool.start("worker")
        wait_until_done(spool)
        return {"worker MB": peak_megabytes(worker.pid)}


def large_images(rig: Rig) -> Figures:
    """A backlog of 300 tasks with a 3 MB image each, a 1 s model, 1,000 slots. Target: under 500 MB."""
    return backlog(rig, image_tasks(300, {"delay": 1}), concurrency=1000)


def large_answers(rig: Rig) -> Figures:
    """100 answers of 16 MB at once, each with a character that makes Python's text four times as wide."""
    step = {"delay": 1, "stream": 16 * MEGABYTE - 1024, "content": "😀"}
    return backlog(rig, [{"prompt": f"large {number}", "params": {"script": [step]}} for number in range(100)])


def large_both(rig: Rig) -> Figures:
    """100 tasks with a 3 MB image each, each answered as in large_answers."""
    return backlog(rig, image_tasks(100, {"delay": 1, "stream": 16 * MEGABYTE - 1024, "content": "😀"}))


SCENARIOS = {each.__name__: each for each in (large_images, large_answers, large_both)}
