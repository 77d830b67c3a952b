"""The peers' scenarios."""

import time
from collections.abc import Callable

import orjson

from bench.latency import idle_milliseconds
from bench.load import encode, send_all
from bench.peers.running import Peer, running_peer
from bench.rig import Rig, prompts
from bench.scenarios import JOB_TASKS, Figures


def _until_stored(peer: Peer, count: int) -> None:
    peer.worker.wait_until(lambda: peer.answers_stored() >= count, timeout=200)


def _scenario(name: str, *, tuned: bool) -> Callable[[Rig], Figures]:
    def measure(rig: Rig) -> Figures:
        requests = [encode("POST", "/tasks", "none", orjson.dumps({"prompt": each})) for each in prompts(JOB_TASKS)]
        with running_peer(rig, name, tuned=tuned) as peer:
            send_all(peer.port, iter(requests[:1]), 1)
            _until_stored(peer, 1)
            idle = idle_milliseconds(peer.port, "none", peer.answers_stored)
            before, cpu_before, started = peer.answers_stored(), rig.cpu_of(peer.pids), time.time()
            send_all(peer.port, iter(requests), 64)
            _until_stored(peer, before + JOB_TASKS)
            seconds, cpu = time.time() - started, rig.cpu_of(peer.pids)
        figures = {"tasks/s": JOB_TASKS / seconds, "idle median ms": idle[len(idle) // 2]}
        return figures | {f"µs {part}": (cpu[part] - cpu_before[part]) / JOB_TASKS * 1e6 for part in cpu}

    measure.__doc__ = f"The job of single_posts on {name}{', with the tunings that llmspool uses' * tuned}."
    return measure


SCENARIOS = {name: _scenario(name, tuned=False) for name in ("taskiq", "pgqueuer", "celery")}
SCENARIOS |= {f"{name}_tuned": _scenario(name, tuned=True) for name in ("taskiq", "pgqueuer")}
