"""Tasks that wait for a worker, and whether more workers would help."""

import math
from collections import Counter
from collections.abc import Iterator

from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules.load import Load
from llmspool.diagnosis.rules.wording import counted, duration, listed

NEARLY = 0.9


def slots_full(load: Load) -> Iterator[Finding]:
    model, workers = load.model, load.evidence.live_workers
    full = [each for each in workers if model.name in each.short_of_slots or each.busy_slots >= each.slots * NEARLY]
    if full:
        busy, slots = sum(each.busy_slots for each in workers), sum(each.slots for each in workers)
        facts = [f"{busy:,} of {counted(slots, 'slot')} are busy, on {counted(len(workers), 'worker')}."]
        if model.latency:
            usual = f", against {duration(model.usual_latency.seconds)} before" if model.usual_latency else ""
            facts.append(
                f"Calls take {duration(model.latency.seconds)}{usual}, and {model.throttled:,} were throttled."
            )
        if others := [each for each in load.evidence.queues if each.running and each.model != model.name]:
            facts.append(f"Other models hold slots: {listed(f'{each.queue} {each.running:,}' for each in others)}.")
        yield load.finding(
            "capacity",
            f"The workers' slots are full, so the tasks of model {model.name} wait for one.",
            facts,
            "Raise LLMSPOOL_CONCURRENCY and restart the workers, or start more of them.",
            _would_more_help(load),
        )
    elif short := [each.name for each in workers if each.short_of_memory]:
        yield load.finding(
            "capacity",
            f"Large requests for model {model.name} wait for memory.",
            [f"At their budget for large requests: {listed(short)}."],
            "Raise LLMSPOOL_REQUEST_MEMORY_BYTES and restart the workers, or start more of them.",
            _would_more_help(load),
        )


def unexplained(load: Load) -> Iterator[Finding]:
    workers = load.evidence.live_workers
    facts = [f"Free slots: {sum(each.free_slots for each in workers):,}. The model is at no limit."]
    if full := sorted({topic for each in workers for topic in each.full_topics}):
        facts.append(f"Workers have stopped reading {listed(full)} until they have room. Queues that share it wait.")
    yield load.finding(
        "backlog",
        f"The tasks of model {load.model.name} are late, and no rule says why.",
        facts,
        "Check the CPU of the workers and of PostgreSQL, and look for `step failed` in the workers' logs.",
        "Only if the present ones are short of CPU.",
    )


def _would_more_help(load: Load) -> str:
    model, evidence, workers = load.model, load.evidence, load.evidence.live_workers
    pace, limits = model.answers_per_second * 60, model.limits
    if model.throttled:
        return "Hardly: the provider already throttles some calls, so more would push load upstream."
    if pace >= (limits.requests_per_minute or math.inf) * NEARLY or load.running >= (limits.concurrency or math.inf):
        return "Hardly: the model is close to its own limit, which holds across all workers."
    partitions = Counter(each.topic for each in (evidence.kafka.workers.partitions if evidence.kafka.workers else ()))
    if partitions and len(workers) >= (most := max(partitions.values())):
        return f"No: a topic has only {counted(most, 'partition')} to share. More slots on each worker would help."
    if model.arrivals_per_second > model.answers_per_second > 0:
        needed = math.ceil(len(workers) * model.arrivals_per_second / model.answers_per_second)
        return f"Yes: the model shows no strain. About {needed:,} such workers would keep up with the arrivals."
    return "Yes: the model shows no strain, so twice the slots should at least halve the time."
