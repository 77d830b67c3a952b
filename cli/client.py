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
        return self._send("GET", path, params=_given(query))

    def post(self, path: str, **fields: Any) -> Any:
        return self._send("POST", path, content=json.dumps(_given(fields)))

    def patch(self, path: str, **fields: Any) -> Any:
        return self._send("PATCH", path, content=json.dumps(fields))

    def delete(self, path: str) -> Any:
        return self._send("DELETE", path)

    def _send(self, method: str, path: str, **request: Any) -> Any:
        try:
            response = self._http.request(method, path, **request)
            answer = response.json() if response.content else None
        except httpx.HTTPError as error:
            raise ClientError(f"Cannot reach {self._url}: {error}") from None
        except ValueError:
            raise ClientError(f"{self._url} answered HTTP {response.status_code}, and not as llmspool.") from None
        if not response.is_success:
            detail = answer.get("detail") if isinstance(answer, dict) else None
            raise ClientError(detail or f"HTTP {response.status_code}")
        return answer


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
