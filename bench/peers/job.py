"""The job, as the peers share it. With TUNED set, they get the tunings that llmspool uses."""

import gc
import os
from collections.abc import Awaitable, Callable
from functools import cache

import aiohttp
import httpx
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from llmspool.settings import Settings
from worker.http import JSON_HEADERS, Destination, HttpClient, trust

MODEL_URL, STORE_URL, TUNED = os.environ["MODEL_URL"], os.environ["STORE_URL"], bool(os.environ["TUNED"])


class Submission(BaseModel):
    prompt: str


def request_for(prompt: str) -> dict:
    return {"model": "scripted", "messages": [{"role": "user", "content": prompt}]}


def answer_in(response: dict) -> dict:
    return {"text": response["choices"][0]["message"]["content"], "usage": response["usage"]}


@cache
def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)


@cache
def _tuned_client() -> tuple[HttpClient, Destination]:
    tune_collector()
    return HttpClient(trust(Settings())), Destination(httpx.URL(MODEL_URL))


async def call_model(prompt: str) -> dict:
    if TUNED:
        client, destination = _tuned_client()
        reply = await client.post(
            destination, JSON_HEADERS, orjson.dumps(request_for(prompt)), seconds=600, max_bytes=2**24
        )
        return answer_in(orjson.loads(reply.body))
    async with _session().post(MODEL_URL, json=request_for(prompt)) as response:
        return answer_in(await response.json())


def tune_collector() -> None:
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def api(enqueue: Callable[[str], Awaitable[object]], lifespan: Callable | None = None) -> Callable:
    app = FastAPI(lifespan=lifespan)

    @app.post("/tasks", status_code=202)
    async def submit(submission: Submission) -> dict:
        return {"id": str(await enqueue(submission.prompt))}

    async def tuned(scope, receive, send) -> None:
        if scope.get("path") != "/tasks":
            await app(scope, receive, send)
            return
        submission = Submission.model_validate_json(await Request(scope, receive).body())
        body = orjson.dumps({"id": str(await enqueue(submission.prompt))})
        await Response(body, 202, media_type="application/json")(scope, receive, send)

    if TUNED:
        tune_collector()
    return tuned if TUNED else app
