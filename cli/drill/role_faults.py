"""Faults in llmspool's own processes."""

import signal
import time
from functools import partial

from cli.drill.scene import Fault, Scene
from cli.stack.roles import Role
from cli.stack.throwaway import KINDS, Kind


def kill(kind: Kind, scene: Scene) -> None:
    role = _busy_role(scene, kind)
    role.kill()
    scene.pause(0, 2)
    role.start()


def terminate(kind: Kind, scene: Scene) -> None:
    _restart(scene, _busy_role(scene, kind))


def freeze(kind: Kind, scene: Scene) -> None:
    role = _busy_role(scene, kind)
    role.send_signal(signal.SIGSTOP)
    scene.pause(scene.arena.timing.lease + 1, scene.arena.timing.lease + 4)
    role.send_signal(signal.SIGCONT)


def restart_in_turn(scene: Scene) -> None:
    for role in scene.chance.sample(scene.arena.every_role, k=6):
        _restart(scene, role)


def join_and_leave(scene: Scene) -> None:
    visitors = [scene.arena.new_role("worker") for _ in range(2)]
    for visitor in visitors:
        scene.arena.start([visitor])
    for visitor in visitors:
        scene.pause(0, 1)
        stop_politely(scene, visitor)


def call_longer_than_poll_interval(scene: Scene) -> None:
    seconds = max(scene.arena.timing.session, scene.arena.timing.lease) + 2
    scene.submit("long", 3, {"delay": seconds})
    time.sleep(seconds)


def poison(scene: Scene) -> None:
    """Kills whichever worker calls one task, until it is a dead letter. Slow tasks run beside it."""
    arena = scene.arena
    scene.submit("neighbour", 10, {"delay": 1.5})
    [task_id] = scene.submit("poison", 1, {"gate": "never"})
    scene.meant_to_fail.add(task_id)
    killed = 0

    def called_again_or_ended() -> list[tuple[str, str, int]]:
        return arena.spool.sql(
            "SELECT status, worker, dispatch FROM tasks WHERE id = %s AND status <> 'queued' AND "
            "(dispatch > %s OR finished_at IS NOT NULL)",
            task_id,
            killed,
        )

    while True:
        [(status, worker, killed)] = arena.until("the poison task", called_again_or_ended)
        if status != "running":
            return
        for role in arena.roles["worker"]:
            if worker.endswith(f":{role.pid}"):
                role.kill()
                role.start()


def deep_backlog(scene: Scene) -> None:
    """No fault at all: a backlog stands still for several sweeps, and must not be taken for lost."""
    gate = scene.prefix
    ids = scene.submit("backlog", 1500, {"gate": gate})
    time.sleep(scene.arena.timing.lease)
    if again := scene.arena.count("tasks WHERE id = ANY (%s::uuid[]) AND dispatch > 1", ids):
        scene.violations.append(f"{again} tasks of a healthy backlog were published twice")
    scene.arena.scripted.open_gate(gate)


def stop_politely(scene: Scene, role: Role) -> None:
    role.stop(timeout=45)
    if role.returncode != 0:
        scene.violations.append(f"a {role.kind} answered SIGTERM by exiting with {role.returncode}")


def _busy_role(scene: Scene, kind: Kind) -> Role:
    """A worker is struck only with a call in progress."""
    role = scene.any_role(kind)
    if kind == "worker":
        scene.submit("victim", 30, {"delay": 2})
        on_it = "tasks WHERE status = 'running' AND worker LIKE %s"
        scene.arena.until("a call on that worker", lambda: scene.arena.count(on_it, f"%:{role.pid}"))
    return role


def _restart(scene: Scene, role: Role) -> None:
    stop_politely(scene, role)
    scene.arena.start([role])


FAULTS = [
    *(Fault(f"kill-{kind}", partial(kill, kind), kind == "worker") for kind in KINDS),
    *(Fault(f"terminate-{kind}", partial(terminate, kind)) for kind in KINDS),
    *(Fault(f"freeze-{kind}", partial(freeze, kind), kind == "worker", lambda timing: 6) for kind in KINDS),
    Fault("rolling-restart", restart_in_turn, seconds=lambda timing: 15),
    Fault("workers-join-and-leave", join_and_leave, seconds=lambda timing: 8),
    Fault("long-call", call_longer_than_poll_interval),
    Fault("poison-request", poison, True, lambda timing: timing.lease * 6, once=True),
    Fault("deep-backlog", deep_backlog, once=True),
]
