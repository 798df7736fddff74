"""The pages, in headless Chromium."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.jobs import wait_until

import minicluster as mc
from benchmarks import browser
from minicluster.web.tickets import link

TABS = ("Overview", "Timeline", "Attempts", "Counters", "Locality", "Logs")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    if not (program := browser.find_chromium()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(browser.MISSING)
    with browser.chromium(program) as running:
        yield running


@pytest.fixture
def page(chromium):
    """It fails the test on a script's error, a blocked script, or a request to another place."""
    with chromium.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        problems, urls = [], []
        page.on("pageerror", problems.append)
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert not problems
        assert all(url.startswith(("http://127.0.0.1:", "file:")) for url in urls)


@pytest.fixture
def job_page(page, site):
    page.goto(link(site.url, site.token, site.result.app_id))
    return page


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(name)
    expect(page.locator("#problem")).to_be_hidden()


def row(page, text):
    return page.locator("tbody tr", has_text=text).first


def test_the_link_of_ui_lets_one_browser_in_and_leaves_no_token(chromium, page, site):
    url = site.run("ui", site.result.app_id).stdout.strip()
    assert site.token not in url
    page.goto(url)
    expect(page.locator("h1")).to_have_text("troubled")
    assert page.url == f"{site.url}/#/app/{site.result.app_id}"
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and site.token not in cookie["value"]
    with chromium.new_context() as other:
        assert other.new_page().goto(url).status == 401


def test_the_overview_leads_to_the_traceback_of_a_retry(job_page, site):
    page = job_page
    expect(page.locator(".graph .vertex").first).to_contain_text("3 / 3")
    expect(page.locator(".graph")).to_contain_text("scatter-gather")
    expect(page.locator(".graph title", has_text="300 records")).to_have_count(1)
    for text in ("KillNode('node-2'", "node-2 was lost", "Task 1 of 'emit' failed: ValueError"):
        expect(page.locator(".findings")).to_contain_text(text)
    page.get_by_role("link", name="Inspect").first.click()
    drawer = page.locator("#drawer")
    expect(drawer.locator("pre.bad")).to_contain_text("raise ValueError")
    expect(drawer.locator("pre").nth(1)).to_have_text(f"emit 1.0 says {site.nasty_shown}")
    drawer.get_by_text("Attempt 1").click()
    expect(drawer).to_contain_text(f"emit 1.1 says {site.nasty_shown}")
    expect(drawer).not_to_contain_text("emit 1.0")
    page.keyboard.press("Escape")
    expect(drawer).to_be_hidden()


def test_the_timeline_paints_a_failure_that_opens_on_a_click(job_page):
    page = job_page
    open_tab(page, "Timeline")
    page.get_by_label("Critical path").uncheck()
    # A block of solid red: lines, markers and hatching are thinner or lower.
    find_red_bar = """canvas => {
        const {width, height} = canvas;
        const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
        const isRed = at => data[at] === 208 && data[at + 1] === 47 && data[at + 3] === 255;
        const block = [...Array(32).keys()].map(n => (n >> 1) * width + (n & 1));
        for (let at = 0; at < width * (height - 16); at++)
            if (block.every(offset => isRed(4 * (at + offset))))
                return {x: at % width + 1, y: Math.floor(at / width) + 8};
    }"""
    canvas = page.locator("canvas")
    place = canvas.evaluate(find_red_bar)
    canvas.hover(position=place)
    expect(page.locator("#tooltip")).to_contain_text("emit, task 1Failed · APPLICATION_ERROR")
    whole = canvas.evaluate("canvas => canvas.toDataURL()")
    page.get_by_label("Zoom in").click()
    assert canvas.evaluate("canvas => canvas.toDataURL()") != whole
    page.get_by_label("Show all").click()
    canvas.click(position=place)
    expect(page.locator("#drawer pre.bad")).to_contain_text("bad row")


def test_tables_filter_and_keep_every_digit(job_page, site):
    page = job_page
    open_tab(page, "Attempts")
    attempts = [a for vertex in site.result.vertices.values() for a in vertex.attempts]
    expect(page.locator("tbody tr")).to_have_count(len(attempts))
    page.get_by_label("Which attempts").select_option("trouble")
    expect(page.locator("tbody tr")).to_have_count(sum(a.state != "SUCCEEDED" for a in attempts))
    expect(row(page, "node-2")).to_contain_text("NODE_FAILED")
    open_tab(page, "Counters")
    page.get_by_label("Filter").fill("constructor")
    big = f"{2**60 + 1:,}"
    expect(page.locator("tbody td")).to_have_text(["constructor", big, big, "–"])  # noqa: RUF001
    open_tab(page, "Locality")
    local = site.result.vertices["emit"].counters["DAGCounter"]["DATA_LOCAL_TASKS"]
    expect(row(page, "emit").locator("td").nth(2)).to_have_text(str(local))


@pytest.mark.parametrize("is_report", [False, True])
def test_markup_and_escapes_stay_text_on_every_tab(page, site, tmp_path, is_report):
    if is_report:
        site.run("history", site.result.app_id, "--html", tmp_path / "report.html")
        page.context.set_offline(True)
        page.goto((tmp_path / "report.html").as_uri())
    else:
        page.goto(link(site.url, site.token, site.result.app_id))
    for tab in TABS:
        open_tab(page, tab)
        expect(page.locator("main")).to_contain_text(site.nasty_shown)
        assert "\x1b" not in page.locator("main").text_content()
        expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="emit, task 1", exact=True).first.click()
    expect(page.locator("#drawer pre.bad")).to_contain_text(f"bad row {site.nasty_shown}")
    expect(page.locator("img")).to_have_count(0)


def test_a_running_job_shows_its_containers_says_why_it_waits_and_can_be_killed(page, site, stuck):
    page.goto(link(site.url, site.token))
    racks = page.locator(".rack")
    expect(racks.first.locator(".node h2")).to_have_text(["node-0", "node-2"])
    expect(racks.first.locator(".node.lost")).to_contain_text("node-2")
    expect(page.locator(".container", has_text="Application master")).to_have_count(1)
    expect(page.locator(".container.busy")).to_have_count(2)
    page.locator(".container.busy").first.click()
    expect(page.locator("#drawer pre")).to_contain_text("hanging")
    page.keyboard.press("Escape")
    open_tab(page, "Overview")
    expect(page.locator(".waits")).to_contain_text("3 tasks of hang: No free container")
    expect(page.locator(".waits")).to_contain_text("2 tasks of later: Not yet released")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Kill application").click()
    assert stuck.wait(30).state == "KILLED"
    expect(page.locator("h1 + .pill")).to_have_text("Killed")


def test_progress_appears_without_a_reload(page, site, tmp_path):
    def wait_for_file(ctx):
        wait_until((tmp_path / "go").exists)

    dag = mc.DAG("live")
    dag.vertex("v", wait_for_file, 2)
    with mc.Client.at(site.address) as client:
        page.goto(link(site.url, site.token, client.submit(dag).app_id))
        expect(page.locator(".graph .vertex")).to_contain_text("0 / 2")
        (tmp_path / "go").touch()
        expect(page.locator(".graph .vertex")).to_contain_text("2 / 2")


def test_ui_serves_kept_history_with_no_cluster_and_says_what_is_truncated(page, site, tmp_path):
    folder = shutil.copytree(site.result.history_dir, tmp_path / "history" / site.result.app_id)
    journal = max(Path(folder).glob("journal-*"))
    os.truncate(journal, journal.stat().st_size * 3 // 4)
    env = site.env | {"MINICLUSTER_HOME": str(tmp_path)}
    with subprocess.Popen(site.command("ui"), env=env, stdout=subprocess.PIPE, text=True) as ui:
        try:
            page.emulate_media(color_scheme="dark")
            page.goto(ui.stdout.readline())
            expect(page.locator("#mode")).to_contain_text("no cluster is running")
            expect(page.locator("html")).to_have_attribute("data-theme", "dark")
            page.get_by_role("link", name="troubled").click()
            for tab in TABS:
                open_tab(page, tab)
                expect(page.locator("main .notice")).to_have_text(
                    re.compile("journal is truncated")
                )
        finally:
            ui.terminate()  # Not SIGINT, which a test run in the background ignores.
