"""From a topic to a topic, and a worker's memory on large records."""

import base64
import contextlib
import random
import time
from collections.abc import Callable, Iterable
from functools import partial

import orjson
from confluent_kafka import OFFSET_END, Producer

from bench.load import send_all
from bench.rig import Rig, peak_megabytes, prompts, wait_until_done
from bench.scenarios import SLOTS, Figures, bulks
from cli.stack.throwaway import Throwaway
from llmspool.kafka.clients import new_consumer
from llmspool.pipelines.sources import offsets_at
from llmspool.settings.fields import MEGABYTE

TASKS = 30_000
LARGE_RECORDS = 300


def new_source() -> str:
    return f"bench.{time.time_ns()}"


def new_producer(spool: Throwaway) -> Producer:
    servers = spool.settings.kafka_bootstrap_servers
    return Producer({"bootstrap.servers": servers, "message.max.bytes": 4 * MEGABYTE})


def produce(producer: Producer, topic: str, values: Iterable[bytes]) -> None:
    for value in values:
        producer.produce(topic, value)
        if len(value) > MEGABYTE:
            producer.flush()
    if producer.flush(60):
        raise TimeoutError("Kafka did not take the records.")


def until_results(spool: Throwaway, count: int, seconds: float = 600) -> None:
    deadline, partitions = time.monotonic() + seconds, range(spool.settings.topic_partitions)
    with contextlib.closing(new_consumer(spool.settings, "bench")) as consumer:
        while sum(offsets_at(consumer, spool.topics.results, partitions, OFFSET_END).values()) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The results did not come within {seconds} s.")
            time.sleep(0.05)


def run(
    rig: Rig, spool: Throwaway, warm_up: Callable[[], None], send: Callable[[], None], count: int = TASKS
) -> Figures:
    """From the first task sent to the last result event on its topic, after one task has warmed the path."""
    warm_up()
    until_results(spool, 1)
    cpu_before, started = rig.cpu_seconds(spool), time.time()
    send()
    until_results(spool, count + 1)
    seconds, cpu = time.time() - started, rig.cpu_seconds(spool)
    wait_until_done(spool)  # Raises unless all have succeeded.
    figures = {"seconds": seconds, "tasks/s": count / seconds}
    figures |= {f"µs {name}": (cpu[name] - cpu_before[name]) / count * 1e6 for name in cpu}
    return figures | {"worker MB": peak_megabytes(spool.running("worker")[0].pid)}


def topic_to_topic(rig: Rig, count: int = TASKS, size: int = 900) -> Figures:
    """The job of bulk_posts as JSON records through a pipeline, until the last result event is on its topic."""
    pipeline = {"source": (source := new_source()), "start": "earliest", "prompt": "{{ text }}"}
    with rig.deployment(concurrency=SLOTS, pipelines={"bench": pipeline}) as spool:
        return _from_topic(rig, spool, source, [{"text": prompt} for prompt in prompts(count + 1, size)])


def submit_topic(rig: Rig, count: int = TASKS, size: int = 900) -> Figures:
    """As topic_to_topic, through llm.submit. Each message has an id, which is also its idempotency key."""
    with rig.deployment(concurrency=SLOTS) as spool:
        messages = [{"task_id": prompt[:8], "prompt": prompt} for prompt in prompts(count + 1, size)]
        return _from_topic(rig, spool, spool.topics.submit, messages)


def _from_topic(rig: Rig, spool: Throwaway, topic: str, values: list[dict[str, str]]) -> Figures:
    send, (first, *rest) = partial(produce, new_producer(spool), topic), map(orjson.dumps, values)
    return run(rig, spool, partial(send, [first]), partial(send, rest), len(rest))


def redacting(rig: Rig) -> Figures:
    """Records a second through a pipeline that redacts every kind: 900 bytes of words, of tickets, or of numbers."""
    texts, numbers = prompts(3001), random.Random(0)
    kinds = {
        "words": texts,
        "tickets": [
            f"Order {n} of 2027-01-02: call +1 415 555 {n:04}, jo{n}@example.com. {texts[n][80:]}" for n in range(3001)
        ],
        "numbers": [" | ".join(str(numbers.randrange(10**8)) for _ in range(80)) for _ in range(301)],
    }
    figures = {}
    for name, records in kinds.items():
        pipeline = {"source": (source := new_source()), "start": "earliest", "prompt": "{{ text }}"}
        pipeline["redact"] = ["email", "phone", "card", "id", "iban"]
        with rig.deployment(concurrency=SLOTS, pipelines={"bench": pipeline}) as spool:
            figures[name] = _from_topic(rig, spool, source, [{"text": each} for each in records])["tasks/s"]
    return figures


def bulk_to_topic(rig: Rig) -> Figures:
    """As bulk_posts with a callback_topic, until the last result event is on it."""
    with rig.deployment(concurrency=SLOTS) as spool:
        warm_up, *tasks = [
            {"prompt": each, "callback_topic": spool.topics.results} for each in ("warm up", *prompts(TASKS))
        ]
        port, requests = spool.running("api")[0].port, bulks(spool, tasks)
        return run(
            rig,
            spool,
            lambda: send_all(port, iter(bulks(spool, [warm_up])), 1),
            lambda: send_all(port, iter(requests), 2),
        )


def large_records(rig: Rig) -> Figures:
    """A backlog of 300 records of 3 MB with an image each, a 1 s model, 1,000 slots. Target: under 500 MB."""
    pipeline = {"source": (source := new_source()), "start": "earliest", "prompt": "image {{ id }}", "images": "image"}
    pipeline |= {"params": {"script": [{"delay": 1}]}}
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(9 * MEGABYTE // 4)).decode()
    with rig.deployment(concurrency=1000, pipelines={"bench": pipeline}) as spool:
        spool.running("worker")[0].stop()
        produce(new_producer(spool), source, (orjson.dumps({"id": n, "image": image}) for n in range(LARGE_RECORDS)))
        [worker] = spool.start("worker")
        until_results(spool, LARGE_RECORDS)
        wait_until_done(spool)
        return {"worker MB": peak_megabytes(worker.pid)}


SCENARIOS = {each.__name__: each for each in (topic_to_topic, submit_topic, bulk_to_topic, redacting, large_records)}
