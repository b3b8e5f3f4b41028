"""The console, in a real browser."""

import os
import re
import time

import httpx
import jinja2
import pytest
from helpers import ROOT
from live import SYNS, VICTIM, Traffic, calls, into_pipe, tool, watched_workspace, watching
from playwright.sync_api import expect, sync_playwright
from servers import free_port, wait_for

from floodwall.service.console.hosting import console
from floodwall.service.daemon.daemon import Daemon
from floodwall.workspace.folder import Workspace

pytestmark = pytest.mark.xdist_group("console")
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser(tmp_path_factory, strays):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]
    quiet.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost")
    # It is still kept to loopback, but its own probes for a route are no fault of Floodwall's.
    env = os.environ | {"LOOPBACK_ONLY_LOG": str(tmp_path_factory.mktemp("browser") / "strays")}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=quiet, env=env)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_attack_from_the_first_screen_to_its_dismissal_on_a_phone(browser, tmp_path):
    folder = watched_workspace(tmp_path, detect={"min_ban_seconds": 600})
    (folder / "reports").mkdir()
    (folder / "reports/index.html").write_text("<h1>A run</h1>")
    (folder / "build").mkdir()
    (folder / "build/decision.json").write_text('{"text": "<img src=x onerror=alert(1)> is the champion."}')
    context = browser.new_context(viewport=PHONE, permissions=["clipboard-read", "clipboard-write"])
    page, asked, faults = context.new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
    with watching(folder, "-") as daemon, Traffic(into_pipe(daemon.process)) as traffic:
        page.goto(home := str(daemon.base_url))
        expect(page.locator("#status")).to_contain_text(re.compile("Nothing is under attack.*Floodwall is well", re.S))
        expect(page.locator("#model")).to_contain_text("<img src=x onerror=alert(1)>")
        traffic.attacks = [SYNS]
        expect(page.locator("#status")).to_contain_text(f"{VICTIM} is under attack", timeout=20_000)
        assert fits(page)

        page.get_by_role("link", name=VICTIM).click()
        incident, outline = page.url, page.locator("figure path").get_attribute("d")
        expect(page.locator("figure path")).not_to_have_attribute("d", outline)
        expect(page.locator("#evidence")).to_contain_text("probably forged")
        page.get_by_label("Copy for tcpdump").click()
        assert page.evaluate("navigator.clipboard.readText()").startswith(f"(dst host {VICTIM}") and fits(page)
        page.get_by_role("button", name="Confirm the attack").click()
        expect(page.locator("#head")).to_contain_text("confirmed")

        # A page of another site, which the operator happens to have open.
        other = context.new_page()
        bait = f'<form method="post" action="{incident}/dismiss"><button>Win</button></form>'
        other.route("**/bait", lambda route: route.fulfill(content_type="text/html", body=bait))
        other.goto(home.replace("127.0.0.1", "localhost") + "/bait")
        other.get_by_role("button").click()
        expect(other.locator("body")).to_contain_text("another site")

        page.get_by_role("button", name="Unban").click()
        wait_for(lambda: calls(folder) == [f"{VICTIM} ban", f"{VICTIM} unban"], 10)
        page.get_by_role("link", name="Page for a customer").click()
        expect(page.locator("main")).to_contain_text(re.compile("Mitigation was put in place.*was lifted", re.S))
        assert fits(page) and not page.locator("button, script, a").count()
        page.goto(incident)
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator("#head")).to_contain_text("It ended")
        page.goto(home)
        expect(page.locator("#status")).to_contain_text("Nothing is under attack")
        expect(page.locator("#recent")).to_contain_text("dismissed")
        assert fits(page) and "sandbox" in daemon.get("/reports/index.html").headers["content-security-policy"]
    expect(page.locator("#offline")).to_be_visible(timeout=10_000)
    assert not faults and all(url.startswith(home) for url in asked)


def test_its_guards_and_that_every_alert_has_its_metric(tmp_path):
    with watching(folder := watched_workspace(tmp_path), "-") as daemon:
        assert daemon.get("/", headers={"Host": "rebound.example"}).status_code == 403
        assert daemon.post("/v1/incidents/a/dismiss", headers={"Origin": "http://other.example"}).status_code == 403
        for path in ("/v1/incidents/a", "/incidents/%3Cb%3E", "/reports/%2e%2e/params.yaml", "/reports/%00.html"):
            assert (answer := daemon.get(path)).status_code == 404 and '<b>"' not in answer.text
        assert daemon.get("/v1/incidents?limit=x").status_code == 400
        metrics = daemon.get("/metrics").text
        assert all(name in metrics for name in re.findall(r"floodwall_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    with watching(folder, "-", env=os.environ | {"FLOODWALL_TOKEN": "secret"}) as daemon:
        assert [daemon.get(path).status_code for path in ("/", "/metrics", "/v1/incidents", "/livez")] == [401] * 3 + [
            200
        ]
        assert daemon.get("/", auth=httpx.BasicAuth("anyone", "wrong")).status_code == 401
        assert daemon.get("/", auth=httpx.BasicAuth("anyone", "secret")).is_success
        assert daemon.get("/metrics", headers={"Authorization": "Bearer secret"}).is_success


def test_no_request_waits_for_a_template_to_be_compiled(tmp_path, monkeypatch):
    daemon = Daemon(Workspace(watched_workspace(tmp_path)), "nothing", as_json=False)
    with console(daemon, "127.0.0.1", free_port()) as address:
        monkeypatch.delattr(jinja2.Environment, "compile")
        answers = [httpx.get(address + path, trust_env=False) for path in ("", "incidents", "incidents/a")]
    assert [answer.status_code for answer in answers] == [200, 200, 404]


def test_the_demo_shows_an_attack_come_and_go_within_a_minute_and_leaves_nothing(tmp_path):
    with watching(tmp_path, "--demo") as daemon:
        began = time.time()
        (end,) = wait_for(lambda: daemon.events("end"), 90, 0.5)
        assert len(end["vectors"]) == 2 and end["time"] - began < 50
        assert "Placed dry run of flowspec" in daemon.get(f"/incidents/{end['id']}").text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["events", "watch.log"]
