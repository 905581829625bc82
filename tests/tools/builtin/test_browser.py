"""Real Chromium on local pages."""

import asyncio
import base64
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from hermes_tui.core.items import Usage
from hermes_tui.tools.builtin.browser import toolset
from tests.support.proxies import proxy_to
from tests.support.site import TOKEN, Site

pytestmark = pytest.mark.needs("chromium")

RULES = "security: {private_hosts: [127.0.0.1], allowed_domains: [127.0.0.1, localhost]}\n"
SHOP = """<title>Shop</title><h1>Seeds</h1><p hidden>UNSEEN</p><p>One<p>Two<p>Three<p>Four
<form action="/found"><input name=q aria-label=Search>
<select name=size aria-label=Size><option>S<option>L</select></form>
<button onclick="out.textContent = confirm('Sure?') ? 'Emptied' : 'Kept'">Empty</button><p id=out></p>
<a href="/found" target=_blank>Help</a><div style="height: 3000px"></div><p id=more></p>
<script>onscroll = () => more.textContent = 'More seeds'</script>"""


@pytest.fixture
def site(home):
    home.config.write_text(RULES)
    with Site() as site:
        site.pages |= {"/": SHOP, "/found": lambda visit: f"<title>Found</title>You asked for {visit.path}"}
        yield site


@pytest.fixture
async def cdp_url(tmp_path):
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--remote-debugging-port=0",
    ]
    flags += [
        "--autofill-server-url=about:blank",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ]
    flags += [f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0), "about:blank"]
    with subprocess.Popen(["chromium", *flags], stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        yield next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
        os.killpg(process.pid, signal.SIGKILL)


def ref(result, label):
    return re.search(rf'"{label}".*?\[ref=(\w+)]', result.text)[1]


def descendants():
    listing = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,stat=,comm="], text=True)
    rows = [line.split(None, 3) for line in listing.splitlines()]
    found = {os.getpid()}
    while more := {int(pid) for pid, parent, _, name in rows if int(parent) in found and name != "ps"} - found:
        found |= more
    return found - {os.getpid()}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


async def check_the_rules(bench, site):
    """The other site is this test's own too, under a name that the settings do not allow."""
    with Site() as other:
        closed = f"localhost:{other.port}"
        site.pages["/away"] = (302, {"Location": f"http://{closed}/"}, "")
        site.pages["/parts"] = f"""<h1>Parts</h1><img src="http://{closed}/a"><img src="/away">
            <iframe src="http://{closed}/b"></iframe><script>new WebSocket("ws://{closed}/c");
            new Worker(URL.createObjectURL(new Blob(['fetch("http://{closed}/d")'])));
            fetch("http://{closed}/e"); window.open("http://{closed}/f")</script>"""
        for url in (f"http://{closed}/", f"{site.url}/away", f"{site.url}/parts"):
            assert "localhost is on this machine" in (await bench.call("browser_navigate", url=url)).text
        assert not other.visits


async def test_a_visit(make, site):
    bench = make()
    before = descendants()
    assert "browser_navigate" in (await bench.call("browser_snapshot")).text
    shop = await bench.call("browser_navigate", url=site.url)
    assert 'heading "Seeds"' in shop.text and "UNSEEN" not in shop.text and shop.data["untrusted"]
    kept = await bench.call("browser_click", ref=ref(shop, "Empty"))
    assert "Kept" in kept.text and "'Sure?', and got Cancel" in kept.text and "Seeds" not in kept.text
    assert "Emptied" in (await bench.call("browser_click", ref=f"@{ref(shop, 'Empty')}", confirm=True)).text
    scrolled = await bench.call("browser_scroll", direction="down")
    assert "More seeds" in scrolled.text and "pixel 720" in scrolled.text
    assert base64.b64decode((await bench.call("browser_screenshot")).images[0].data).startswith(b"\xff\xd8")
    assert (await bench.call("browser_click", ref=ref(shop, "Help"))).view.summary == "Found"
    shop = await bench.call("browser_back")
    await bench.call("browser_type", ref=ref(shop, "Size"), text="L")
    await bench.call("browser_type", ref=ref(shop, "Search"), text="kale")
    assert "/found?q=kale&size=L" in (await bench.call("browser_press", key="Enter")).text
    assert "no element" in (await bench.call("browser_click", ref="e999")).text
    assert (await bench.call("browser_back")).view.summary == "Shop"

    site.pages["/long"] = "".join(f"<p>Paragraph {number}" for number in range(600))
    offset = re.search(r"offset=(\d+)", (await bench.call("browser_navigate", url=f"{site.url}/long")).text)[1]
    assert "Paragraph 400" in (await bench.call("browser_snapshot", offset=offset, full=True)).text
    await check_the_rules(bench, site)
    assert not bench.questions and "allowed_domains" not in str(bench.items)  # Chromium called nobody by itself
    bench.gate.mode = "plan"
    assert (await bench.call("browser_press", key="Enter")).status == "denied"
    started = descendants() - before
    await bench.gate.close()
    assert started
    await bench.until(lambda: not any(map(is_running, started)))


async def test_the_users_proxy_is_given_the_address_that_was_checked(make, site, home, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **more: look_up(host.replace("shop.test", "127.0.0.1"), *rest, **more),
    )
    home.config.write_text("security: {private_hosts: [shop.test], allowed_domains: [shop.test]}")
    bench = make()
    async with proxy_to(site.port, "me:sesame") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:wrong@{proxy.address}")
        refused = await bench.call("browser_navigate", url="http://shop.test:443/")
        assert "the user's proxy failed" in refused.text and "wrong" not in refused.text
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:sesame@{proxy.address}")
        assert (await bench.call("browser_navigate", url="http://shop.test:443/")).view.summary == "Shop"
        await bench.gate.close()
    assert set(proxy.hosts) == {"127.0.0.1"}


async def test_esc_while_it_starts_leaves_nothing_behind(make, site):
    bench = make()
    before = descendants()
    call = asyncio.create_task(bench.call("browser_navigate", url=site.url))
    await bench.until(lambda: descendants() - before)
    call.cancel()
    with suppress(asyncio.CancelledError):
        await call
    await bench.gate.close()
    assert not descendants() - before


async def test_a_cloud_browser_keeps_the_rules_and_is_stopped_and_billed(make, site, home, monkeypatch, cdp_url):
    site.be_the_gateway(home, monkeypatch)
    site.pages |= {"/browsers": {"id": "7", "cdpUrl": cdp_url}, "/browsers/7": {"browserCost": "0.002"}}
    home.config.write_text(RULES + "web: {browser: cloud}")
    bench = make()
    assert (await bench.call("browser_navigate", url=site.url)).view.summary == "Shop"
    assert site.visits[0].headers["x-browser-use-api-key"] == TOKEN
    await check_the_rules(bench, site)
    await bench.gate.close()
    assert (site.visits[-1].method, site.visits[-1].json) == ("PATCH", {"action": "stop"})
    assert [item.cost for item in bench.items if isinstance(item, Usage)] == [0.002]

    home.config.write_text(RULES + f"web: {{cdp_url: '{cdp_url}'}}")
    assert (await make().call("browser_navigate", url=site.url)).view.summary == "Shop"


async def test_it_opens_no_files(bench, folder):
    assert "not an http" in (await bench.call("browser_navigate", url=folder.as_uri())).text


def test_it_is_left_out_without_chromium_or_playwright(make, home, monkeypatch):
    home.config.write_text("web: {browser_path: no-such-browser}")
    gate = make().gate
    assert "browser_navigate" not in gate.tools and "web.browser_path" in toolset.TOOLS[0].missing_requirement(
        gate.config
    )
    monkeypatch.setattr(toolset, "find_spec", lambda name: None)
    assert "hermes extras install browser" in toolset.TOOLS[0].missing_requirement(gate.config)
