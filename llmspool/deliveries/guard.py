"""Keeps webhooks away from private addresses."""

import contextlib
import functools
import re
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx

Address = IPv4Address | IPv6Address

REFUSAL = "is a private or loopback address, which LLMSPOOL_WEBHOOK_ALLOW does not list"
_HOST = re.compile(r"[\w.:-]+")
_NAT64 = IPv6Network("64:ff9b::/96")
# Older Pythons call the first global; the second is Azure's host agent, private in all but number.
_ALSO_PRIVATE = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


class AddressGuard:
    def __init__(self, allowed: Sequence[str]) -> None:
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._hosts.add(entry)
        self.check_url = functools.lru_cache(maxsize=1024)(self._check_url)

    def trusts_host(self, host: str) -> bool:
        """A host allowed by name may resolve to any address."""
        return host.removesuffix(".") in self._hosts

    def permits(self, address: str) -> bool:
        real = real_address(address)
        return _is_public(real) or any(real in network for network in self._networks)

    def _check_url(self, text: str) -> str:
        """Returns the URL as it will be called. Names are judged later, by the address connected to."""
        try:
            url = httpx.URL(text)
            # Each of these raises for a URL that could not be sent to.
            host = httpx.Request("POST", url).url.raw_host.decode()
            host.encode("idna")
            f"{url.username}{url.password}".encode("latin-1")
        except (httpx.InvalidURL, UnicodeError):
            raise ValueError("is not a valid URL") from None
        if url.scheme not in ("http", "https") or not _HOST.fullmatch(host) or not 0 < (url.port or 1) < 65536:
            raise ValueError("must be an http:// or https:// URL")
        if ":" in url.username:
            raise ValueError("is not a valid URL: a user name cannot hold a colon")
        addresses = known_addresses(host)
        if addresses and not self.trusts_host(host) and not any(map(self.permits, addresses)):
            raise ValueError(REFUSAL)
        return str(url.copy_with(fragment=None))


def known_addresses(host: str) -> list[str]:
    """What a host stands for with no look-up: forms such as 2130706433 and 0x7f.1 count."""
    if f".{host.removesuffix('.')}".endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    with contextlib.suppress(OSError, UnicodeError):
        return [str(info[4][0]) for info in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)]
    return []


def real_address(text: str) -> Address:
    """Of an IPv6 address that stands for an IPv4 one, the latter."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    special = address.is_multicast or address.is_reserved or any(address in each for each in _ALSO_PRIVATE)
    return address.is_global and not special
