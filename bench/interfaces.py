"""The other ways in: OpenAI's calls, and the command."""

import csv
import statistics
import subprocess

import orjson

from bench.load import encode, send_all
from bench.rig import Rig, prompts, seconds_for, wait_until_done
from bench.scenarios import SLOTS, Figures
from cli.stack.roles import LLMSPOOL

ROWS = 30_000


def openai_calls(rig: Rig) -> Figures:
    """10,000 calls of each kind, from 1,000 clients that each wait for their answer."""
    texts, figures = prompts(10_000), {}
    bodies = {
        "chat/completions": [{"messages": [{"role": "user", "content": each}]} for each in texts],
        "embeddings": [{"input": each} for each in texts],
    }
    with rig.deployment(concurrency=SLOTS) as spool:
        port = spool.running("api")[0].port
        for path, asked in bodies.items():
            requests = iter([encode("POST", f"/v1/{path}", spool.api_key, orjson.dumps(each)) for each in asked])
            figures[f"{path}/s"] = len(asked) / seconds_for(lambda requests=requests: send_all(port, requests, 1000))
        wait_until_done(spool)
    return figures


def commands(rig: Rig) -> Figures:
    """From the start of the process to its end; `run` is over a CSV file of 10 rows, and of 30,000."""
    with rig.deployment(concurrency=SLOTS) as spool, spool.client() as client:
        env = spool.environment(url=str(client.base_url))

        def seconds(*arguments: str) -> float:
            command = [*LLMSPOOL, *arguments]
            return seconds_for(
                lambda: subprocess.run(command, env=env, cwd=rig.folder, check=True, capture_output=True)
            )

        def run_over(rows: int) -> float:
            name = f"{spool.name}-{rows}.csv"
            with (rig.folder / name).open("w", newline="") as table:
                csv.writer(table).writerows([["text"], *([each] for each in prompts(rows))])
            return seconds("run", name, "--prompt", "{{ text }}", "-o", f"answered-{name}", "--yes")

        task_id = client.post("/tasks", json={"prompt": "Hi"}).raise_for_status().json()["id"]
        short = {"--help": (), "get": (task_id,), "submit": ("Hi", "--wait"), "status": (), "usage": ()}
        short |= {"diagnose": (), "dlq list": (), "models list": (), "pipeline list": (), "tenants list": ()}
        short |= {"keys list": (), "topics": (), "migrate": ()}
        figures = {
            f"ms for {name}": statistics.median(seconds(*name.split(), *rest) for _ in range(3)) * 1000
            for name, rest in short.items()
        }
        return figures | {"ms for run": run_over(10) * 1000, "rows/s of run": ROWS / run_over(ROWS)}


SCENARIOS = {each.__name__: each for each in (openai_calls, commands)}
