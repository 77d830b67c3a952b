"""Counts a role's HTTP responses, and traces its requests."""

from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from llmspool.runtime.health import PATHS
from llmspool.telemetry import tracing
from llmspool.telemetry.metrics import RESPONSES

_LABELS = {status: (str(status),) for status in range(100, 600)}


def observed(app: ASGIApp) -> ASGIApp:
    """It returns the app's coroutines unawaited, since a further frame would cost more than the counting does."""
    counts = RESPONSES.values
    traced = tracing.spans.around_requests(app) if tracing.spans else app

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        def counting(message: Message) -> Awaitable[None]:
            if "status" in message:
                counts[_LABELS[message["status"]]] += 1
            return send(message)

        # FastAPI leaves such a request alone. If anything installs a global tracer, its spans would repeat ours,
        # and would quote the path and query.
        scope["fastapi.telemetry"] = None
        return app(scope, receive, send) if scope["path"] in PATHS else traced(scope, receive, counting)

    return serve
