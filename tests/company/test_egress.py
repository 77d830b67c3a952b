"""The names and addresses here are only ever spoken to the loopback proxy: none is looked up or connected to."""

import contextlib
import os

import httpx
import pytest

from llmspool.deliveries.guard import AddressGuard
from llmspool.settings import SettingError, Settings
from tests.company.proxy import Proxy
from tests.conftest import started
from tests.harness import eventually, unique
from worker.http import NoReply, trust
from worker.proxies import Proxies
from worker.receivers import AddressRefused, Receivers

ALLOWED, PRIVATE = "192.0.2.7", "198.51.100.7"  # Both are set aside for examples, and so not public.


@pytest.fixture
def proxy(scripted, authority):
    with started(Proxy(scripted, authority, "model.test", "hooks.test")) as proxy:
        yield proxy


class Names:
    """In place of DNS."""

    def __init__(self, addresses):
        self._addresses = addresses

    async def resolve(self, host, family):
        if not self._addresses:
            raise OSError("no such name")
        return [{"host": address} for address in self._addresses]

    async def close(self):
        pass


@pytest.fixture
def deliver(proxy, ca_file):
    async def deliver(url, resolves_to=(), allow=(ALLOWED,), through=proxy.url, **settings):
        proxies = Proxies({"HTTP_PROXY": through, "HTTPS_PROXY": through})
        settings = Settings(**{"ca_file": ca_file} | settings)
        receivers = Receivers(settings, AddressGuard(allow), proxies, Names(resolves_to))
        async with contextlib.aclosing(receivers):
            return (await receivers.post(httpx.URL(url), {}, b"{}")).status

    return deliver


def test_a_worker_calls_models_and_receivers_through_the_proxy_but_never_loopback(deploy, scripted, proxy, ca_file):
    models = {scheme: {"base_url": f"{scheme}://model.test/v1", "name": scheme} for scheme in ("http", "https")}
    spool = deploy("api", "relay", models=models, ca_file=ca_file, webhook_allow="hooks.test,127.0.0.1")
    worker = spool.add_role("worker")
    worker.env |= {"http_proxy": proxy.url, "HTTPS_PROXY": proxy.url}
    worker.start()
    key = unique()
    hooks = {scheme: f"{scheme}://hooks.test/hooks/{key}" for scheme in models} | {"default": scripted.webhook_url(key)}
    for model, url in hooks.items():
        assert spool.api.run(model=model, prompt=key, webhook_url=url)["status"] == "succeeded"
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'") == 3)
    assert sorted(proxy.asked) == [
        "CONNECT hooks.test:443",
        "CONNECT model.test:443",
        f"POST http://hooks.test/hooks/{key}",
        "POST http://model.test/v1/chat/completions",
    ]
    calls = scripted.calls(key) + scripted.webhooks(key)
    assert [call for call in calls if "proxy-authorization" in call["headers"]] == []
    assert "p%40ss" not in worker.log_path.read_text()


async def test_the_proxy_is_asked_for_the_address_that_was_judged(deliver, proxy, scripted):
    key = unique()
    for scheme in ("https", "http"):
        assert await deliver(f"{scheme}://hooks.test:8443/hooks/{key}", [ALLOWED]) == 200
    assert proxy.asked == [f"CONNECT {ALLOWED}:8443", f"POST http://{ALLOWED}:8443/hooks/{key}"]
    assert [call["headers"]["host"] for call in scripted.webhooks(key)] == ["hooks.test:8443"] * 2


@pytest.mark.parametrize("proxy_resolves", [False, True])
@pytest.mark.parametrize(
    ("host", "resolves_to"),
    [("hooks.test", [PRIVATE]), ("hooks.test", [ALLOWED, PRIVATE]), ("hooks.test", ["127.0.0.1"]), (PRIVATE, [])],
)
async def test_a_private_destination_is_refused_before_the_proxy_hears_of_it(
    deliver, proxy, host, resolves_to, proxy_resolves
):
    with pytest.raises(AddressRefused):
        await deliver(f"https://{host}/hooks/x", resolves_to, webhook_proxy_resolves=proxy_resolves)
    assert proxy.asked == []


async def test_a_name_that_only_the_proxy_resolves_needs_the_setting(deliver, proxy):
    with pytest.raises(NoReply, match="LLMSPOOL_WEBHOOK_PROXY_RESOLVES"):
        await deliver("https://hooks.test/hooks/x")
    assert proxy.asked == []
    for resolves_to in ([], [ALLOWED]):
        assert await deliver("https://hooks.test/hooks/x", resolves_to, webhook_proxy_resolves=True) == 200
    assert proxy.asked == ["CONNECT hooks.test:443"] * 2


async def test_an_allowed_name_for_loopback_is_called_directly(deliver, proxy, scripted):
    url = scripted.webhook_url(unique()).replace("127.0.0.1", "hooks.test")
    assert await deliver(url, ["127.0.0.1"], allow=["127.0.0.1"]) == 200
    assert proxy.asked == []


async def test_the_certificate_must_be_trusted_and_for_the_name(deliver, ca_file, monkeypatch):
    with pytest.raises(NoReply, match=r"not valid for 'other\.test'"):
        await deliver("https://other.test/hooks/x", [ALLOWED])
    with pytest.raises(NoReply, match="CERTIFICATE_VERIFY_FAILED") as failure:
        await deliver("https://hooks.test/hooks/x", [ALLOWED], ca_file=None)
    assert not failure.value.maybe_sent
    monkeypatch.setenv("SSL_CERT_FILE", ca_file)
    assert await deliver("https://hooks.test/hooks/x", [ALLOWED], ca_file=None) == 200


async def test_a_refusal_by_the_proxy_is_named_and_nothing_was_sent(deliver, proxy):
    with pytest.raises(NoReply, match=r"^The proxy answered HTTP 407\.$") as failure:
        await deliver("https://hooks.test/hooks/x", [ALLOWED], through=proxy.url.replace("egress", "stranger"))
    assert not failure.value.maybe_sent


def test_the_ca_file_adds_to_the_default_trust(ca_file, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    usual, more = (len(trust(Settings(ca_file=path)).get_ca_certs()) for path in (None, ca_file))
    assert more == usual + 1 > 50
    with pytest.raises(SettingError, match="LLMSPOOL_CA_FILE"):
        trust(Settings(ca_file=__file__))
    monkeypatch.setenv("SSL_CERT_FILE", f"{ca_file}.missing")
    with pytest.raises(SettingError, match="SSL_CERT_FILE"):
        trust(Settings(ca_file=ca_file))


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost a.localhost. 127.0.0.2 127.1 0.0.0.0 [::1] [::ffff:127.0.0.1]", "a.test 192.0.2.1"),
        ("corp.test", "corp.test a.corp.test CORP.test. corp.test:8443", "notcorp.test corp.test.other.test"),
        (".a.test, *.b.test c.test", "a.test x.a.test x.b.test c.test", "d.test"),
        ("a.test:443,b.test:8443", "a.test b.test:8443", "a.test:8443 b.test"),
        (
            "192.0.2.0/25,198.51.100.1,2001:db8::/64",
            "192.0.2.9 198.51.100.1 [2001:db8::1]",
            "192.0.2.200 [2001:db8:1::]",
        ),
        ("a.test,*", "b.test 192.0.2.1", ""),
    ],
)
@pytest.mark.parametrize("name", ["no_proxy", "NO_PROXY"])
def test_no_proxy(name, no_proxy, direct, proxied):
    proxies = Proxies({"HTTPS_PROXY": "proxy.test:3128", name: no_proxy})
    hosts = f"{direct} {proxied}".split()
    assert [host for host in hosts if proxies.for_url(httpx.URL(f"https://{host}/"))] == proxied.split()


def test_each_scheme_has_its_variable_and_lower_case_wins():
    proxies = Proxies({"https_proxy": "lower.test:1", "HTTPS_PROXY": "upper.test:1"})
    assert proxies.for_url(httpx.URL("https://a.test")).url == "http://lower.test:1"
    assert proxies.for_url(httpx.URL("http://a.test")) is None


@pytest.mark.parametrize("url", ["socks5://u:hunter2@p.test", "ftp://u:hunter2@p.test", "u:hunter2/@p.test", "p:99999"])
def test_an_unusable_proxy_is_named_and_not_quoted(url):
    with pytest.raises(SettingError, match=r"^HTTPS_PROXY") as failure:
        Proxies({"HTTPS_PROXY": url})
    assert "hunter2" not in str(failure.value)


def test_a_throwaway_deployment_ignores_the_users_proxy(deploy, monkeypatch):
    names = ["HTTP_PROXY", "https_proxy", "NO_PROXY"]
    for name in names:
        monkeypatch.setenv(name, "socks5://127.0.0.1:1")
    inherited = os.environ | deploy(migrate=False).environment()
    assert [inherited[name] for name in names] == [""] * 3
