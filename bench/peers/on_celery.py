import urllib3
from celery import Celery
from starlette.concurrency import run_in_threadpool

from bench.peers.job import MODEL_URL, STORE_URL, answer_in, api, request_for

celery = Celery(broker=f"{STORE_URL}/0", backend=f"{STORE_URL}/1")
celery.conf.task_acks_late = True
http = urllib3.PoolManager(maxsize=500)  # Under gevent the client must be a blocking one.


@celery.task
def complete(prompt: str) -> dict:
    return answer_in(http.request("POST", MODEL_URL, json=request_for(prompt)).json())


async def enqueue(prompt: str) -> str:
    return (await run_in_threadpool(complete.delay, prompt)).id


app = api(enqueue)
