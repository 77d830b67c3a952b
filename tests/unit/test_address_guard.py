"""The guard only judges: nothing here connects to anything."""

import pytest

from llmspool.deliveries.guard import AddressGuard


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0.0.0.0", "localhost", "LOCALHOST.", "a.localhost"),
        *("10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200", "224.0.0.1"),
        *("[::1]", "[::]", "[::ffff:10.0.0.1]", "[fd00::1]", "[fe80::1]", "[64:ff9b::a00:1]", "[2002:a00:1::]"),
        "example.com@127.0.0.1",
    ],
)
def test_private_addresses_are_refused_however_they_are_spelt(host):
    with pytest.raises(ValueError, match="private or loopback"):
        AddressGuard([]).check_url(f"http://{host}/hook")


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/passwd",
        "http://",
        "http://a b/",
        "http://a/\r\nx: y",
        "http://a:99999",
        "http://u:密码@a/",
        "http://a\\b/",
        "http://xn--0/",
        "http://a..b/",
        "http://a%3Ab:p@a/",
        "http://xn--a/",
    ],
)
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(ValueError, match="URL"):
        AddressGuard([]).check_url(url)


def test_public_addresses_pass():
    guard = AddressGuard([])
    assert guard.permits("93.184.216.34") and guard.permits("2606:2800:220:1::1")
    assert guard.check_url("https://例え.jp/a b#c") == "https://xn--r8jz45g.jp/a%20b"


def test_only_what_is_listed_is_allowed():
    guard = AddressGuard(["10.1.0.0/16", "hooks.internal"])
    assert guard.permits("10.1.2.3") and guard.permits("::ffff:10.1.2.3")
    assert not guard.permits("10.2.0.1")
    assert guard.trusts_host("hooks.internal") and not guard.trusts_host("evil-hooks.internal")
