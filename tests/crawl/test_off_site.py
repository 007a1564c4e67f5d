"""What a fetch takes to another origin, and where a site may lead it. All servers are loopback."""

import socket
from ipaddress import ip_address

import pytest
import scrapy

from scrapy_robots_ttl._rules import addresses
from tests.support.crawling import ADDON, crawl, via_proxy
from tests.support.site import RULES, redirect, status

SECRETS = {"Authorization": "Bearer secret", "Cookie": "a=secret", "X-Api-Key": "secret"}
PURPOSE = {"purpose": "ai-train", "usage_files": ["rsl"]}


@pytest.fixture
def public(monkeypatch):
    """Hosts in this set count as public. Only the guard reads this table, and no download does."""
    hosts = set()

    def getaddrinfo(host, port, flags):
        if host in hosts:
            return [(0, 0, 0, "", ("1.2.3.4", 0))]
        return socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(addresses, "getaddrinfo", getaddrinfo)
    return hosts


async def test_a_licence_on_another_origin_gets_no_secret(sites):
    site, elsewhere = sites(), sites()
    site.robots = f"License: {elsewhere.url}/license.xml\n{RULES}"
    headers = SECRETS | {"Accept-Language": "de"}
    await crawl([site.url + "/1"], DEFAULT_REQUEST_HEADERS=headers, **PURPOSE)
    assert [hit.path for hit in elsewhere.hits] == ["/robots.txt", "/license.xml"]
    assert elsewhere.hits[1].headers["Accept-Language"] == "de"
    assert ["secret" in str(hit.headers) for hit in elsewhere.hits] == [False, False]


async def test_a_proxy_gets_what_it_needs_for_another_origin(site):
    site.robots = lambda hit: RULES if "www" in hit.target else redirect("//www.a.test/robots.txt")
    request = scrapy.Request("http://a.test/1", meta={"proxy": site.url.replace("//", "//me:pw@")})
    await crawl([request], DEFAULT_REQUEST_HEADERS=SECRETS | {"Zyte-Geolocation": "DE"})
    second = site.robots_hits[1].headers
    assert second["Proxy-Authorization"] == site.robots_hits[0].headers["Proxy-Authorization"]
    assert (second["Zyte-Geolocation"], "secret" in str(second)) == ("DE", False)


@pytest.mark.parametrize("way", ["redirect", "licence"])
async def test_a_public_site_cannot_lead_to_a_private_address(sites, public, way):
    site, inside = sites(), sites()
    public.add(site.host)
    if way == "redirect":
        site.robots = redirect(inside.url + "/robots.txt")
    else:
        site.robots = f"License: {inside.url}/license.xml\n{RULES}"
    await crawl([site.url + "/1"], **PURPOSE)
    assert (len(site.robots_hits), inside.hits) == (1, [])


async def test_a_name_that_turns_private_after_the_check_is_not_read(sites, public, tmp_path):
    site, inside = sites(), sites(RULES + "# an internal matter\n")
    public.update([site.host, inside.host])
    site.robots = redirect(inside.url + "/robots.txt")
    run = await crawl(
        [site.url + "/1"], audit_log=tmp_path / "log", failure_policy="closed", hold=0
    )
    assert "a private address" in str(run.errors[0])
    assert "internal" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "2130706434"])
async def test_behind_a_proxy_an_address_is_judged_by_its_spelling(site, public, host):
    site.robots = redirect(f"http://{host}:{site.server_port}/robots.txt")
    await crawl(["http://shop.test/1"], via_proxy(ADDON, site))
    assert [hit.target for hit in site.robots_hits] == ["http://shop.test/robots.txt"]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        *((a, False) for a in ("127.0.0.1", "10.0.0.1", "192.168.0.1", "169.254.1.1", "0.0.0.0")),
        *((a, False) for a in ("100.64.0.1", "::1", "fe80::1", "fd00::1", "::ffff:10.0.0.1")),
        *((a, True) for a in ("1.2.3.4", "::ffff:1.2.3.4", "2600::1")),
    ],
)
def test_which_addresses_are_public(address, expected):
    assert addresses.is_public(ip_address(address)) is expected


@pytest.mark.parametrize("strict", [False, True])
async def test_a_cookie_that_a_redirect_sets_lasts_for_that_fetch(sites, strict):
    site, elsewhere = sites(), sites()
    gate = status(302, Location="/robots.txt", Set_Cookie="seen=1")
    onward = redirect(elsewhere.url + "/robots.txt")
    site.robots = lambda hit: onward if hit.headers["Cookie"] == "seen=1" else gate
    await crawl([site.url + "/open", site.url + "/private"], strict=strict, hold=0)
    if strict:
        assert (site.pages, {hit.headers["Cookie"] for hit in site.hits}) == ([], {None})
    else:
        assert site.pages == ["/open"]
        assert [hit.headers["Cookie"] for hit in site.page_hits + elsewhere.hits] == [None, None]
