"""From sending a task to its answer being stored, measured in the same way for llmspool and its peers."""

import http.client
import time
from collections.abc import Callable

import orjson

from bench.rig import prompts


def idle_milliseconds(port: int, key: str, answers_stored: Callable[[], int], count: int = 100) -> list[float]:
    """One task at a time, with a rest before each. Sorted."""
    connection, times = http.client.HTTPConnection("127.0.0.1", port), []
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    for prompt in prompts(count):
        time.sleep(0.1)
        before, started = answers_stored(), time.perf_counter()
        connection.request("POST", "/tasks", orjson.dumps({"prompt": prompt}), headers)
        connection.getresponse().read()
        while answers_stored() == before:
            if time.perf_counter() - started > 60:
                raise TimeoutError("An answer was not stored within a minute.")
            time.sleep(0.0003)
        times.append((time.perf_counter() - started) * 1000)
    connection.close()
    return sorted(times)
