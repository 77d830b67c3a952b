"""One task sent to a provider, and a reply modelled on its documentation. Nothing is called."""

import json

import httpx

from llmspool.settings import ModelSettings
from worker.http_connection import Reply
from worker.providers.provider import Provider

KEY = "sk-provider-secret"
HELLO = [{"role": "user", "content": "Hello"}]
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


def provider(kind=None, **settings):
    usual = {"base_url": "http://127.0.0.1/v1", "name": "asked", "provider": kind, "api_key": KEY}
    return Provider("main", ModelSettings(**usual | settings))


def prepare(model, repair=None, default_cap=None, **task):
    stored = json.dumps({"messages": HELLO} | task).encode()
    return model.prepare(stored, idempotency_key="task-1", repair=repair, default_cap=default_cap)


def sent(model, **task):
    return json.loads(prepare(model, **task).body)


def read(model, body, status=200, headers=None, whole=True, **task):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return model.read(
        prepare(model, **task),
        Reply(status, {name.lower(): value for name, value in httpx.Headers(headers).raw}, raw, whole),
    )


def chat(content="Hi", finish="stop", usage=USAGE, **message):
    choice = {"message": {"role": "assistant", "content": content} | message, "finish_reason": finish}
    return {"model": "answered", "choices": [choice], "usage": usage}


def claude(*blocks, stop="end_turn", **usage):
    usage = {"input_tokens": 100, "output_tokens": 20} | usage
    return {"type": "message", "model": "answered", "content": blocks, "stop_reason": stop, "usage": usage}


def text(words):
    return {"type": "text", "text": words}


def error(code=None, message="No.", **more):
    return {"error": {"code": code, "message": message} | more}
