"""Runs the faults one after another, each under load, and reports."""

import contextlib
import json
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cli.drill import database_faults, kafka_faults, role_faults
from cli.drill.arena import Arena
from cli.drill.audit import Announcement, Evidence, Findings, audit
from cli.drill.clients import Clients
from cli.drill.scene import Fault, Scene
from cli.drill.workloads import Batches, OrderedKeys, Records, Sizes
from cli.stack.errors import StackError

FAULTS = {each.name: each for module in (role_faults, kafka_faults, database_faults) for each in module.FAULTS}
RERUN_WITHIN_SECONDS = 30
MUST_BE_ZERO = (
    "lost",
    "stored_twice",
    "called_twice_without_a_record",
    "webhooks_missed",
    "results_missed",
    "wrong_outcome",
    "out_of_order",
)
_TOTALS_MATCH = """
    SELECT (SELECT sum(count) FROM unfinished_counts) = (SELECT count(*) FROM tasks WHERE finished_at IS NULL)
        AND (SELECT sum(calls) FROM usage WHERE tenant = 'default') = (SELECT count(model) FROM attempts)
"""
# Unfinished tasks and batches, less the records that have become tasks. It falls as a batch gets on.
_LEFT_BEYOND_RECORDS = """
    (SELECT count(*) FROM tasks WHERE status IN ('queued', 'running'))
    + (SELECT coalesce(sum(1e6 - completed - failed), 0) FROM batches WHERE ended_at IS NULL)
    - (SELECT coalesce(sum(tasks), 0) FROM pipeline_marks)
"""


class _Load(NamedTuple):
    records: Records
    keys: OrderedKeys
    batches: Batches


@dataclass
class Round:
    fault: str
    recovery_seconds: float | None  # From the fault's end until all accepted by then have ended.
    called_twice: int = 0
    rerun_seconds: float | None = None  # From the fault's start to the last repeated call.


@dataclass
class Report:
    seed: int
    totals: dict[str, int] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)


def plan(seed: int, names: Sequence[str], count: int) -> list[Fault]:
    """Each fault once, as far as `count` allows, and then the short ones in further shuffled turns."""
    chance, faults = random.Random(seed), [FAULTS[name] for name in names]
    again = [fault for fault in faults if not fault.once] or faults
    planned = chance.sample(faults, k=len(faults))
    while len(planned) < count:
        planned += chance.sample(again, k=len(again))
    return chance.sample(planned[:count], k=count)


def run_drill(
    arena: Arena, seed: int, faults: Sequence[Fault], sizes: Sizes, on_round: Callable[[int, Round], None]
) -> Report:
    report, scenes = Report(seed), []
    with arena.running(), contextlib.closing(Clients(arena)) as clients:
        load = _Load(Records(arena), OrderedKeys(clients), Batches(clients))
        for number, fault in enumerate(faults, 1):
            scenes.append(scene := Scene(arena, clients, random.Random(f"{seed} {number}"), f"fault-{number}-"))
            report.rounds.append(_play(scene, fault, load, sizes.share(number, len(faults))))
            report.violations += [f"fault {number}, {fault.name}: {each}" for each in scene.violations]
            on_round(number, report.rounds[-1])
            if report.rounds[-1].recovery_seconds is None:
                break
        _until_none_left(arena, "count(*) FROM deliveries WHERE status IN ('queued', 'running')")
        _until_none_left(arena, f"count(*) FROM outbox WHERE topic = '{arena.output}'")
        arena.start(arena.roles["api"])  # Even after a fault that went wrong, the audit needs one.
        evidence = _gather(arena, clients, load, scenes)
        findings = audit(evidence)
        report.violations += sorted(set(clients.surprises))
        if arena.spool.sql(_TOTALS_MATCH) != [(True,)]:
            report.violations.append("the running totals of unfinished tasks or of calls have drifted from the rows")
    report.totals = {
        "source_records": len(load.records.keys),
        "tasks_from_records": sum(bool(task["origin"]) for task in evidence.tasks),
        "ordered_tasks": sum(map(len, load.keys.lines)),
        "batch_lines": len(load.batches.keys),
    }
    _sum_up(report, scenes, evidence, findings)
    return report


def _gather(arena: Arena, clients: Clients, load: _Load, scenes: Sequence[Scene]) -> Evidence:
    webhooks = {
        path.removeprefix("/hooks/"): [
            Announcement(hook["headers"]["webhook-id"], json.loads(hook["body"])["data"], hook.get("status") == 200)
            for hook in hooks
        ]
        for path, hooks in arena.scripted.calls_by_key("/hooks/").items()
    }
    return Evidence(
        accepted=clients.accepted | dict.fromkeys(load.records.keys + load.batches.keys),
        tasks=clients.read_tasks(),
        calls=arena.scripted.calls_by_key("fault-"),
        announcements=webhooks | load.records.events() | load.batches.output(),
        attempts_of=lambda task_id: clients.read(f"/tasks/{task_id}/attempts")["data"],
        meant_to_fail={task_id for scene in scenes for task_id in scene.meant_to_fail},
        lines=load.keys.lines,
        had_a_lost_call={key for (key,) in arena.spool.sql("SELECT external_id FROM tasks WHERE losses > 0")},
    )


def _play(scene: Scene, fault: Fault, load: _Load, share: Sizes) -> Round:
    arena, clients, seconds = scene.arena, scene.clients, fault.seconds(scene.arena.timing)
    bodies = [clients.body(f"{scene.prefix}{number}.", scene.chance) for number in range(share.tasks)]
    sending = clients.send_over(bodies, seconds, scene.chance)
    senders = ThreadPoolExecutor(len(load))
    for send, count in (
        (load.records.send, share.records),
        (load.keys.send, share.keys),
        (load.batches.send, share.lines),
    ):
        own = replace(scene, chance=random.Random(scene.chance.random()))  # Threads must not share the draws.
        sending.append(senders.submit(send, own, count, seconds))
    senders.shutdown(wait=False)
    scene.pause(0.7, 1.5)
    try:
        scene.struck_at = time.time()
        fault.inject(scene)
        healed_at = time.time()
        for each in sending:
            each.result()
        if not _until_none_left(arena, f"{len(load.records.keys)} + {_LEFT_BEYOND_RECORDS}"):
            return Round(fault.name, None)
        for role in arena.every_role:
            role.wait_ready()  # Raises if one has died: none may need a restart.
        arena.until_replicas_are_in_sync()
    except StackError as error:
        scene.violations.append(str(error))
        return Round(fault.name, None)
    [(last,)] = arena.spool.sql(
        "SELECT max(finished_at) FROM tasks WHERE created_at < to_timestamp(%s) AND ordering_key IS NULL", healed_at
    )
    return Round(fault.name, round(max(last.timestamp() - healed_at, 0), 1) if last else 0)


def _until_none_left(arena: Arena, counting: str) -> bool:
    """False if the count stops falling."""
    left = float("inf")

    def fewer() -> tuple[int] | None:
        return (count,) if (count := arena.spool.sql(f"SELECT {counting}")[0][0]) < left else None

    while left:
        try:
            (left,) = arena.until("progress", fewer)
        except StackError:
            return False
        time.sleep(0.2)
    return True


def _sum_up(report: Report, scenes: Sequence[Scene], evidence: Evidence, findings: Findings) -> None:
    report.totals |= {"accepted": len(evidence.accepted)} | {name: len(keys) for name, keys in vars(findings).items()}
    for name in MUST_BE_ZERO:
        if keys := getattr(findings, name):
            examples = ", ".join(evidence.accepted.get(key) or key for key in keys[:3])
            report.violations.append(f"{len(keys)} {name.replace('_', ' ')}, such as {examples}")
    for number, (scene, played) in enumerate(zip(scenes, report.rounds, strict=True), 1):
        repeated = [key for key in findings.called_twice if key.startswith(scene.prefix)]
        played.called_twice = len(repeated)
        if repeated:
            played.rerun_seconds = round(max(evidence.calls[key][-1]["at"] for key in repeated) - scene.struck_at, 1)
        if played.fault == "kill-worker" and (played.rerun_seconds or 0) > RERUN_WITHIN_SECONDS:
            report.violations.append(
                f"fault {number}, kill-worker: a call ran again only after {played.rerun_seconds} s"
            )
        if repeated and not FAULTS[played.fault].may_repeat_calls:
            report.violations.append(f"fault {number}, {played.fault}: {len(repeated)} calls were repeated needlessly")
