from contextlib import asynccontextmanager

from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from bench.peers.job import STORE_URL, api, call_model

broker = RedisStreamBroker(f"{STORE_URL}/0", consumer_id="0").with_result_backend(
    RedisAsyncResultBackend(f"{STORE_URL}/1")
)


@broker.task
async def complete(prompt: str) -> dict:
    return await call_model(prompt)


@asynccontextmanager
async def lifespan(_app):
    await broker.startup()
    yield
    await broker.shutdown()


async def enqueue(prompt: str) -> str:
    return (await complete.kiq(prompt)).task_id


app = api(enqueue, lifespan)
