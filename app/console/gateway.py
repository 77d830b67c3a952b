"""`/console/api/…` is the HTTP API under a session, so the console can do what its key can, and no more."""

from fastapi import APIRouter, Response
from starlette.types import Receive, Scope, Send

from app.console.session import Secret
from llmspool.refusals import Forbidden

_OF_THE_CONNECTION = ("type", "asgi", "http_version", "scheme", "server", "client", "method", "query_string")
_PASSED_ON = (b"host", b"content-type", b"content-length", b"idempotency-key", b"traceparent")

router = APIRouter()


class _Forwarded(Response):
    def __init__(self, path: str, secret: str) -> None:
        super().__init__()
        self._path, self._secret = path, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name, value) for name, value in scope["headers"] if name in _PASSED_ON]
        inner = {name: scope[name] for name in _OF_THE_CONNECTION} | {
            "path": self._path,
            "headers": [*headers, (b"authorization", f"Bearer {self._secret}".encode())],
        }
        await scope["app"](inner, receive, send)


@router.api_route("/api/{path:path}", methods=["GET", "POST"])
async def call_api(path: str, secret: Secret) -> Response:
    if path.startswith(("admin/keys", "admin/tenants")):  # Or a session could outlast itself, as a new key.
        raise Forbidden("This route needs a key, not a session.")
    return _Forwarded(f"/{path}", secret)
