from contextlib import asynccontextmanager

import asyncpg
import orjson
import uvloop
from pgqueuer import PgQueuer
from pgqueuer.db import AsyncpgDriver, AsyncpgPoolDriver
from pgqueuer.models import Job
from pgqueuer.queries import Queries

from bench.peers.job import STORE_URL, api, call_model

queries: Queries


async def work() -> None:
    async with asyncpg.create_pool(STORE_URL) as pool:
        queue = PgQueuer(AsyncpgDriver(await asyncpg.connect(STORE_URL)))

        @queue.entrypoint("complete")
        async def complete(job: Job) -> None:
            answer = await call_model(job.payload.decode())
            await pool.execute("INSERT INTO answers VALUES ($1, $2)", job.id, orjson.dumps(answer))

        await queue.run(batch_size=100, max_concurrent_tasks=2000)


@asynccontextmanager
async def lifespan(_app):
    global queries
    async with asyncpg.create_pool(STORE_URL) as pool:
        queries = Queries(AsyncpgPoolDriver(pool))
        await queries.install()
        yield


async def enqueue(prompt: str) -> int:
    return (await queries.enqueue("complete", prompt.encode()))[0]


app = api(enqueue, lifespan)

if __name__ == "__main__":
    uvloop.run(work())
