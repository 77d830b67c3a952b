"""Puts the HTTP API together."""

import re
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from pydantic.json_schema import models_json_schema
from starlette.types import Receive, Scope, Send

from app.auth import any_caller
from app.bodies import SCHEMA_REFERENCE, documented_models
from app.console import routes as console
from app.context import Context
from app.openai import batches, calls, files
from app.openai import models as usable_models
from app.problems import answer_errors_with_problems, problem_for
from app.routes import dead_letters, diagnosis, models, overview, pipelines, submit, tasks, tenants, webhooks
from llmspool.runtime.health import health_routes

_ONE_TASK = re.compile(r"/tasks/([0-9a-f-]{36})")
[_SUBMIT] = [route for route in submit.router.routes if getattr(route, "endpoint", None) is submit.submit_task]
[_POLL] = [route for route in tasks.router.routes if getattr(route, "endpoint", None) is tasks.get_task]


class Api(FastAPI):
    def __init__(self, context: Context) -> None:
        super().__init__(
            title="llmspool",
            version=version("llmspool"),
            description="LLM calls as durable asynchronous tasks. Errors are RFC 9457 problems, except under /v1.",
            redoc_url=None,
            generate_unique_id_function=lambda route: route.name,
            telemetry={"logs": False},  # They would quote the input that failed validation.
        )
        self._context = self.state.context = context
        answer_errors_with_problems(self)
        for router in (
            submit.router,
            tasks.router,
            webhooks.router,
            dead_letters.router,
            dead_letters.admin_router,
            models.usage_router,
            models.router,
            tenants.own_router,
            tenants.router,
            files.router,
            batches.router,
            calls.router,
            usable_models.router,
            pipelines.router,
            overview.router,
            diagnosis.router,
            console.router,
            health_routes(context.spool.db, {}),
        ):
            self.include_router(router)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Submitting and polling reach their endpoints without FastAPI's routing, which costs more than they do."""
        path, method, context = scope["path"], scope["method"], self._context
        submits = path == "/tasks" and method == "POST"
        polled = method == "GET" and not scope["query_string"] and _ONE_TASK.fullmatch(path)
        if not (submits or polled):
            await super().__call__(scope, receive, send)
            return
        scope["route"] = _POLL if polled else _SUBMIT  # For traces.
        request = Request(scope, receive)
        try:
            if polled:
                response = await tasks.get_task(polled[1], await any_caller(request, context), context)
            else:
                response = await submit.submit_task(request, context)
        except Exception as error:
            response = problem_for(error)
        await response(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        """Adds the schemas that FastAPI never sees as parameters."""
        document = super().openapi()
        _, schemas = models_json_schema(
            [(model, "validation") for model in documented_models], ref_template=SCHEMA_REFERENCE
        )
        document["components"]["schemas"] |= schemas["$defs"]
        return document
