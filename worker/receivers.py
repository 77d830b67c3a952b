"""Reaches webhook receivers, directly or through a proxy, at those addresses only that the guard permits."""

import asyncio
import random
import socket
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import httpx
from aiohttp.abc import AbstractResolver

from llmspool.deliveries.guard import REFUSAL, AddressGuard, known_addresses
from llmspool.settings import Settings
from worker.http import Destination, HttpClient, NoReply, trust
from worker.http_connection import Reply
from worker.proxies import Proxies

# The answer's body is not used. Reading a short one lets the connection serve again.
MAX_REPLY_BYTES = 16 * 1024
LOOKUP_SECONDS = 3


class AddressRefused(OSError):
    pass


class Receivers:
    def __init__(self, settings: Settings, guard: AddressGuard, proxies: Proxies, resolver: AbstractResolver) -> None:
        self._settings = settings
        self._guard = guard
        self._proxies = proxies
        self._resolver = resolver
        tls = trust(settings)
        self._guarded = HttpClient(tls, self._guarded_socket)
        self._trusting = HttpClient(tls)
        self._destination = lru_cache(1000)(Destination)

    async def post(self, url: httpx.URL, headers: Mapping[str, str], body: bytes) -> Reply:
        """Raises AddressRefused or NoReply."""
        host, proxy, address = url.raw_host.decode(), self._proxies.for_url(url), None
        trusted = self._guard.trusts_host(host)
        if proxy and not trusted:
            address = await self._judge(host)
            if address and not self._proxies.for_url(url.copy_with(host=address)):
                proxy = None  # The name stands for loopback, or for a network in NO_PROXY.
            elif self._settings.webhook_proxy_resolves:
                address = None
        # The socket to a proxy says nothing about the destination, and the proxy itself is usually private.
        client = self._trusting if trusted or proxy else self._guarded
        seconds = self._settings.webhook_timeout_seconds
        try:
            destination = self._destination(url, proxy, address)
            return await client.post(destination, headers, body, seconds=seconds, max_bytes=MAX_REPLY_BYTES)
        except NoReply as error:
            if isinstance(getattr(error.__cause__, "os_error", None), AddressRefused):
                raise AddressRefused(REFUSAL) from None
            raise

    async def _judge(self, host: str) -> str | None:
        """An address to ask the proxy for. Given the name, the proxy could get another answer for it than we did."""
        addresses = known_addresses(host) or await self._look_up(host)
        if not all(map(self._guard.permits, addresses)):
            raise AddressRefused(REFUSAL)
        if addresses:  # Many proxies have no IPv6.
            return random.choice([each for each in addresses if ":" not in each] or addresses)
        if self._settings.webhook_proxy_resolves:
            return None
        raise NoReply(
            "The host's name does not resolve here. If only the proxy can, see LLMSPOOL_WEBHOOK_PROXY_RESOLVES.",
            maybe_sent=False,
        )

    async def _look_up(self, host: str) -> list[str]:
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                return [each["host"] for each in await self._resolver.resolve(host, family=socket.AF_UNSPEC)]
        except OSError:
            return []

    def _guarded_socket(self, address_info: tuple[Any, ...]) -> socket.socket:
        """Judges the very address about to be connected to, so a name cannot change in between."""
        family, kind, protocol, _, address = address_info
        if not self._guard.permits(address[0]):
            raise AddressRefused(REFUSAL)
        return socket.socket(family, kind, protocol)

    async def aclose(self) -> None:
        await self._guarded.aclose()
        await self._trusting.aclose()
        await self._resolver.close()
