"""How the client commands reach the API."""

import json
from typing import Any
from urllib.parse import quote

import httpx

from cli.stack.running import running_settings
from llmspool.settings import load_settings
from llmspool.settings.fields import UNPREFIXED

TIMEOUT = httpx.Timeout(600, connect=5)
LOOPBACK_WITHOUT_PROXY = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")}


class ClientError(Exception):
    """Worded for the person at the terminal."""


class Refused(ClientError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ClientError):
    """The same request may succeed later, and may have succeeded this time."""


def path_of(*parts: str) -> str:
    if not all(parts):
        raise ClientError("An id or name must not be empty.")
    return "".join(f"/{quote(part, safe='').replace('.', '%2E')}" for part in parts)


class Client:
    def __init__(self, *, admin: bool = False) -> None:
        """With `admin`, an admin key is preferred to a tenant's."""
        settings = load_settings(**dict.fromkeys(UNPREFIXED), models={}, default_model=None)  # They may be anyone's.
        local = running_settings()
        self._url = settings.url or local.get("LLMSPOOL_URL")
        if self._url is None:
            raise ClientError("No `llmspool up` is running. Start one, or set LLMSPOOL_URL.")
        if self._url != local.get("LLMSPOOL_URL"):
            local = {}  # Its keys go to no other server.
        wanted = ["admin_key", "api_key"] if admin else ["api_key", "admin_key"]
        keys = [secret.get_secret_value() for name in wanted if (secret := getattr(settings, name))]
        keys += [key for name in wanted if (key := local.get(f"LLMSPOOL_{name.upper()}"))]
        if not keys:
            raise ClientError(f"LLMSPOOL_{wanted[0].upper()} is not set.")
        self._http = httpx.Client(
            base_url=self._url,
            headers={"authorization": f"Bearer {keys[0]}"},
            timeout=TIMEOUT,
            mounts=LOOPBACK_WITHOUT_PROXY,
        )

    def get(self, path: str, **query: Any) -> Any:
        return self.send("GET", path, params=_given(query))

    def post(self, path: str, **fields: Any) -> Any:
        return self.send("POST", path, content=json.dumps(_given(fields)))

    def patch(self, path: str, **fields: Any) -> Any:
        return self.send("PATCH", path, content=json.dumps(fields))

    def delete(self, path: str) -> Any:
        return self.send("DELETE", path)

    def send(self, method: str, path: str, **request: Any) -> Any:
        try:
            response = self._http.request(method, path, **request)
        except httpx.HTTPError as error:
            raise Unavailable(f"Cannot reach {self._url}: {error}") from None
        try:
            answer = response.json() if response.content else None
            if response.is_success:
                return answer
            message = _detail(answer) or f"HTTP {response.status_code}"
        except ValueError:
            message = f"{self._url} answered HTTP {response.status_code}, and not as llmspool."
        if response.is_server_error or response.status_code in (408, 429):
            raise Unavailable(message)
        raise Refused(message, response.status_code)


def _detail(answer: Any) -> str | None:
    match answer:
        case {"detail": str(detail)} | {"error": {"message": str(detail)}}:
            return detail
    return None


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
