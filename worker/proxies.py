"""Which proxy, if any, a URL goes through: HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""

from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from llmspool.deliveries.guard import known_addresses, real_address
from llmspool.settings import SettingError

_DEFAULT_PORTS = {"http": 80, "https": 443}
# To a proxy these mean its own machine.
_THIS_MACHINE = ("127.0.0.0/8", "0.0.0.0", "::1", "::")


class Proxies:
    """Of a variable's two spellings, the lower-case one wins, as in curl."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        def read(name: str) -> str:
            return (variables.get(name.lower()) or variables.get(name, "")).strip()

        self._by_scheme = {
            scheme: _parse(name, read(name)) for scheme in _DEFAULT_PORTS if read(name := f"{scheme.upper()}_PROXY")
        }
        self._direct_networks: list[IPv4Network | IPv6Network] = []
        names = []
        for entry in (*_THIS_MACHINE, *read("NO_PROXY").replace(",", " ").split()):
            try:
                self._direct_networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                names.append(entry.removeprefix("*."))
        self._direct_names = {"no": "*" if "*" in names else ",".join(names)}

    def for_url(self, url: httpx.URL) -> httpx.Proxy | None:
        if (proxy := self._by_scheme.get(url.scheme)) is None:
            return None
        host = url.raw_host.decode().removesuffix(".")
        if proxy_bypass_environment(f"{host}:{url.port or _DEFAULT_PORTS[url.scheme]}", self._direct_names):
            return None
        addresses = map(real_address, known_addresses(host))
        return None if any(each in network for each in addresses for network in self._direct_networks) else proxy


def _parse(name: str, text: str) -> httpx.Proxy:
    try:
        proxy = httpx.Proxy(text if "://" in text else f"http://{text}")
    except (ValueError, httpx.InvalidURL):  # Their text may quote the password.
        proxy = None
    if not (proxy and proxy.url.scheme in _DEFAULT_PORTS and proxy.url.host and 0 < (proxy.url.port or 1) < 65536):
        raise SettingError(f"{name}: must be an http:// or https:// URL, with its user and password percent-encoded")
    return proxy
