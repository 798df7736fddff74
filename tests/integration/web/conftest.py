"""A cluster of its own, on which one job has had a retry and lost a node."""

import os
import subprocess
import sys
import threading
import time

import pytest
from support.jobs import wait_until

import minicluster as mc
from minicluster.faults import KillNode
from minicluster.launch import state

# It would end a script, add an element, turn the terminal red and be rich's markup.
NASTY = "</script><img src=x onerror=alert(1)>\x1b[31m[bold]"


class Site:
    nasty = NASTY
    nasty_shown = NASTY.replace("\x1b", "\\x1b")

    def __init__(self, home):
        self.env = os.environ | {"MINICLUSTER_HOME": str(home), "BROWSER": "true"}
        self.home = home

    def command(self, *words):
        return [sys.executable, "-m", "minicluster", *map(str, words)]

    def run(self, *words, code=0):
        done = subprocess.run(self.command(*words), env=self.env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done


def troubled_job():
    def emit(ctx):
        print(f"emit {ctx.task_index}.{ctx.attempt} says {NASTY}")
        if (ctx.task_index, ctx.attempt) == (1, 0):
            time.sleep(0.05)  # Wide enough to see on the timeline.
            raise ValueError(f"bad row {NASTY}")
        ctx.counter(NASTY, "constructor").increment(2**60 + 1 if ctx.task_index == 0 else 0)
        ctx.output().write_all((n % 4, n) for n in range(100))

    def add(ctx):
        ctx.output().write_all((key, sum(values)) for key, values in ctx.input())

    dag = mc.DAG(
        "troubled",
        {
            "tez.shuffle-vertex-manager.min-src-fraction": 1.0,
            "tez.shuffle-vertex-manager.max-src-fraction": 1.0,
        },
    )
    source = dag.vertex("emit", emit, 3, hints=["node-2", "node-1", "node-0"])
    dag.edge(source, dag.vertex(NASTY, add, 2, sinks={"out": mc.CollectSink()}))
    return dag


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("web"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(site.home))
        site.run("start", "--nodes", 2, "--racks", 2, "--vcores", 1)
        try:
            with mc.Client.connect() as client:
                # So that the node that is lost is not the master's.
                client.prewarm(1)
                site.run("node", "add")
                fault = KillNode("node-2", after=("emit", 3))
                site.result = client.run(troubled_job(), faults=[fault])
            site.address = state.find_cluster()
            site.url, site.token = site.address.web_url, site.address.token
            patch.undo()
            yield site
        finally:
            site.run("stop")


@pytest.fixture
def stuck(site):
    """A job whose first two tasks fill the cluster and never end."""

    def hang(ctx):
        print("hanging", ctx.task_index)
        threading.Event().wait()

    dag = mc.DAG("stuck")
    dag.edge(dag.vertex("hang", hang, 5), dag.vertex("later", print, 2))
    with mc.Client.at(site.address) as client:
        handle = client.submit(dag)
        wait_until(lambda: handle.status().vertices["hang"].running == 2)
        yield handle
        handle.kill()
