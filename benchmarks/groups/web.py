"""The web UI: how soon the pages of a large job open, and what an open page costs a running one."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import minicluster as mc
from benchmarks import browser
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run
from minicluster.web.tickets import link

if TYPE_CHECKING:
    from playwright.sync_api import Page

ATTEMPTS = 50_000
WATCHED_TASKS = 400
SETTLE_SECONDS = 0.3
# What shows that a page has its data.
_TABS = {
    "overview": f"text={ATTEMPTS:,} / {ATTEMPTS:,}",
    "timeline": ".legend >> text=index",
    "attempts": f"text={ATTEMPTS:,} attempts",
    "counters": "text=TOTAL_LAUNCHED_TASKS",
    "locality": "text=Work by node",
    "logs": "text=Nothing has been printed",
}


@contextlib.contextmanager
def _page(run: Run) -> Iterator[Page]:
    if not (program := browser.find_chromium()):
        raise BenchmarkFailed(browser.MISSING)
    with browser.chromium(program) as chromium:
        page = chromium.new_page()
        page.goto(link(run.cluster.web_url, run.cluster.token))
        page.wait_for_selector(".node")
        page.goto("about:blank")
        yield page


def _open(page: Page, url: str, proof: str) -> float:
    page.goto("about:blank")
    began = time.monotonic()
    page.goto(url)
    page.wait_for_selector(proof)
    page.evaluate("new Promise(requestAnimationFrame)")
    return time.monotonic() - began


def pages(run: Run) -> Figures:
    """Each tab is loaded afresh. For the first, the server has yet to read the journal."""
    dag = mc.DAG("large")
    sinks = {"out": mc.CollectSink()}
    dag.vertex("index", lambda ctx: ctx.output().write(ctx.task_index), ATTEMPTS, sinks=sinks)
    with _page(run) as page:
        result = run.client.run(dag)
        root = f"{run.cluster.web_url}/#/app/{result.app_id}/2"
        first_s = _open(page, f"{root}/timeline", _TABS["timeline"])
        seconds = [_open(page, f"{root}/{tab}", proof) for tab, proof in _TABS.items()]
    return {"first_page_s": first_s, "slowest_later_page_s": max(seconds)}


def watched(run: Run) -> Figures:
    """Both slots are busy with tasks of some milliseconds."""
    dag = mc.DAG("busy")
    dag.vertex("work", lambda ctx: sum(i * i for i in range(400_000)), WATCHED_TASKS)
    return _slowdown(run, dag)


def watched_tiny(run: Run) -> Figures:
    """The worst case: tasks that do nothing, so that the journal grows as fast as it can."""
    dag = mc.DAG("tiny")
    dag.vertex("work", lambda ctx: None, ATTEMPTS)
    return _slowdown(run, dag)


def _slowdown(run: Run, dag: mc.DAG) -> Figures:
    """Run it in turn with no page, and with the session's live timeline open."""
    warm_up = mc.DAG("warm-up")
    warm_up.vertex("work", lambda ctx: None, 2)
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with _page(run) as page:
        run.client.close()
        for is_watched in [False, True, True, False] * 2:
            page.goto("about:blank")
            with run.cluster.client() as client:
                app_id = client.run(warm_up).app_id
                if is_watched:
                    # With no DAG's number, the page follows the one that runs.
                    _open(page, f"{run.cluster.web_url}/#/app/{app_id}/current/timeline", "canvas")
                time.sleep(SETTLE_SECONDS)
                began = time.monotonic()
                client.run(dag)
                seconds[is_watched].append(time.monotonic() - began)
                if is_watched:  # It has to catch up by itself.
                    page.wait_for_selector(f"h1:text-is('{dag.name}')")
    alone_s, watched_s = map(statistics.median, seconds.values())
    return {
        "alone_s": alone_s,
        "watched_s": watched_s,
        "slowdown_percent": 100 * (watched_s / alone_s - 1),
    }


_OPENING = [Metric("first_page_s"), Metric("slowest_later_page_s")]
_SLOWING = [Metric("alone_s"), Metric("watched_s"), Metric("slowdown_percent")]
BENCHMARKS = [
    Benchmark("pages", pages, _OPENING, has_peers=False),
    Benchmark("watched", watched, _SLOWING, has_peers=False),
    Benchmark("watched-tiny", watched_tiny, _SLOWING, has_peers=False),
]
