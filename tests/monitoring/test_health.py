"""Liveness, readiness and scrapes while things are away, with no role started."""

import asyncio
import contextlib
import socket
import threading
from types import SimpleNamespace

import httpx
import pytest

from llmspool.runtime import liveness, loops
from llmspool.runtime.health import health_app
from llmspool.runtime.loops import Loop, in_background, until_database_answers
from llmspool.settings import Settings
from llmspool.spool import Spool
from llmspool.telemetry import scrape
from llmspool.telemetry.shared_gauges import OUTBOX, shared_sources
from tests.monitoring.collector import Scrape
from worker.consumer import JobConsumer


def client_of(spool, **needs):
    return httpx.AsyncClient(transport=httpx.ASGITransport(health_app(spool.db, needs)), base_url="http://role")


@pytest.fixture
def cut_off():
    """Its PostgreSQL and Kafka are a port that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        model = {"model_base_url": f"http://{address}", "model_name": "none"}
        yield Spool(Settings(database_url=f"postgresql://{address}/none", kafka_bootstrap_servers=address, **model))


@pytest.fixture
def age_steps(cut_off, monkeypatch):
    monkeypatch.setattr(liveness, "_longest_step_seconds", None)  # To have it restored.
    monkeypatch.setattr(loops, "PAUSE_AFTER_ERROR", 0.001)
    liveness.configure(cut_off.settings)

    def age(seconds):
        liveness._steps.update({each: (name, began - seconds) for each, (name, began) in liveness._steps.items()})

    return age


async def test_liveness_fails_while_a_vital_loop_is_stuck(cut_off, age_steps):
    freed, client = asyncio.Event(), client_of(cut_off)

    async def hang():
        await freed.wait()

    async with in_background(
        Loop("publish", hang, interval=3600, vital=True).run(), Loop("listen", hang, interval=3600).run()
    ):
        await asyncio.sleep(0)
        age_steps(60)
        assert (await client.get("/healthz")).status_code == 200
        age_steps(61)
        answer = await client.get("/healthz")
        assert (answer.status_code, answer.json()["stuck"]) == (503, ["publish"])
        freed.set()
        await asyncio.sleep(0)
        age_steps(3000)  # A rest is no step.
        assert (await client.get("/healthz")).status_code == 200


@pytest.mark.parametrize("waits_within_the_step", [False, True])
async def test_an_outage_fails_readiness_and_not_liveness(cut_off, age_steps, waits_within_the_step):
    tries, client = asyncio.Queue(), client_of(cut_off, kafka=lambda: False)

    async def claim():
        tries.put_nowait(None)
        await cut_off.db.fetch("SELECT 1")

    async def step():
        await (until_database_answers("claim", claim) if waits_within_the_step else claim())

    async with in_background(Loop("start calls", step, interval=3600, vital=True).run()):
        await tries.get()
        age_steps(3000)
        await tries.get()
        assert (await client.get("/healthz")).status_code == 200
        answer = await client.get("/readyz")
    assert (answer.status_code, answer.json()["unavailable"]) == (503, ["kafka", "postgresql"])


async def test_liveness_follows_the_consumers_thread_whether_or_not_kafka_answers(cut_off, age_steps):
    arrived, freed = threading.Semaphore(0), threading.Semaphore(0)

    def backlog(topic):
        if topic == cut_off.topics.consumed[0]:  # Once in each round.
            arrived.release()
            freed.acquire()
        return 0

    consumer = JobConsumer(cut_off, SimpleNamespace(backlog=backlog))
    async with in_background(consumer.run()):
        await asyncio.to_thread(arrived.acquire)
        age_steps(121)
        assert liveness.stuck_steps() == ["read from Kafka"]
        freed.release()
        await asyncio.to_thread(arrived.acquire)
        assert liveness.stuck_steps() == []
        freed.release(1000)
        await consumer.leave_group(30)


async def test_a_database_that_takes_no_writes_is_not_ready(spool):
    assert (await client_of(spool).get("/readyz")).status_code == 200
    spool.sql(f"ALTER DATABASE {spool.deployment.name} SET default_transaction_read_only = on")
    standby = Spool(spool.settings)
    async with contextlib.aclosing(standby.db):
        assert (await client_of(standby).get("/readyz")).json()["unavailable"] == ["postgresql"]


async def test_a_scrape_answers_without_postgresql_and_kafka(cut_off, monkeypatch):
    monkeypatch.setattr(scrape, "sources", shared_sources(cut_off, with_spending=True))
    monkeypatch.setattr("llmspool.kafka.offsets.TIMEOUT_SECONDS", 0.2)
    now = Scrape((await client_of(cut_off).get("/metrics")).raise_for_status().text)
    assert now("reading_ok", of="spool") == now("reading_ok", of="lag") == now("dependency_up") == 0
    assert now("backlog") is now("outbox_due") is now("consumer_lag") is None


async def test_scrapes_share_one_reading_and_do_not_wait_for_one_that_hangs(monkeypatch):
    monkeypatch.setattr(scrape, "PATIENCE_SECONDS", 0.05)
    answers, asked = asyncio.Queue(), []

    async def read():
        asked.append(None)
        return {OUTBOX: {(): 1 / await answers.get()}}

    async def seen(source):
        return Scrape((await scrape.scrape([source])).decode())("outbox_due")

    kept, fresh = scrape.Source("spool", read, 3600), scrape.Source("spool", read, 0)
    assert await asyncio.gather(*(seen(kept) for _ in range(5))) == [None] * 5
    answers.put_nowait(1)
    assert [await seen(kept), await seen(kept), len(asked)] == [1, 1, 1]
    for answer, shown in (1, 1), (0, None), (2, 0.5):  # After a failure, the reading before it is not shown.
        answers.put_nowait(answer)
        assert await seen(fresh) == shown
