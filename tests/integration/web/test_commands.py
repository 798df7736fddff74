"""`minicluster history` and `minicluster logs`."""

import itertools
import json
import resource
import subprocess

import pytest
from support.jobs import sums

import minicluster as mc
from minicluster.web.applications import Application
from minicluster.web.report import report_of


def test_history_tells_of_the_retry_and_the_lost_node(site):
    told = site.run("history", site.result.app_id).stdout
    for words in (
        "DAG 1 'troubled'  SUCCEEDED",
        "injected KillNode('node-2'",
        "node-2 was lost",
        f"Task 1 of 'emit' failed: ValueError: bad row {site.nasty_shown}",
        f"emit -> {site.nasty_shown}: ",
        f"{site.nasty_shown} / constructor: {2**60 + 1:,}",
        "Slowest tasks",
        "Critical path",
    ):
        assert words in told
    assert "\x1b" not in told


def test_history_of_the_latest_application_says_why_it_waits(site, stuck):
    [dag] = json.loads(site.run("history", "--json").stdout)["dags"]
    assert [(wait["vertex"], wait["tasks"], wait["kind"]) for wait in dag["waits"]] == [
        ("hang", 3, "container"),
        ("later", 2, "manager"),
    ]


def test_a_trace_has_each_attempt_on_its_container_with_no_overlap(site):
    events = json.loads(site.run("history", site.result.history_dir, "--trace", "-").stdout)
    events = events["traceEvents"]
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    drawn = [(threads[e["tid"]], e["args"]["state"]) for e in slices if "task" in e["args"]]
    ran = [a for vertex in site.result.vertices.values() for a in vertex.attempts if a.node]
    assert sorted(drawn) == sorted((attempt.container, attempt.state) for attempt in ran)
    for first, second in itertools.pairwise(slices):
        assert first["tid"] != second["tid"] or first["ts"] + first["dur"] <= second["ts"]
    assert "node-2 was lost" in [event["name"] for event in events if event["ph"] == "i"]


def test_a_report_replaces_an_old_one_only_when_it_is_whole(site, tmp_path):
    (report := tmp_path / "report.html").write_text("old")
    report.chmod(0o600)
    words = "history", site.result.app_id, "--html", report
    cut_short = subprocess.run(
        site.command(*words),
        env=site.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert f"{report}: File too large" in cut_short.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    site.run(*words)
    assert report.stat().st_size > 1000 and report.stat().st_mode & 0o777 == 0o600


def test_logs_filters_by_vertex_task_and_attempt(site):
    app = site.result.app_id
    printed = site.run("logs", app, "--vertex", "emit", "--task", 1, "--attempt", 0).stdout
    assert printed.startswith("==> emit, task 1, attempt 0 on node-")
    assert f"emit 1.0 says {site.nasty_shown}\n" in printed and "raise ValueError" in printed
    assert "emit 1.1" not in printed and "emit 0." not in printed and "\x1b" not in printed
    logs = json.loads(site.run("logs", app, "--task", 0, "--json").stdout)["logs"]
    said = [(log["attempt"], log["text"][:8]) for log in logs if log["name"] == "stdout"]
    assert said == [(0, "emit 0.0"), (1, "emit 0.1")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("logs --vertex emti", "The vertices are ['emit'"),
        ("logs --task 3", "No such attempt"),
        ("history --dag 2", "It has: 1."),
    ],
)
def test_what_does_not_exist_is_refused(site, words, cause):
    assert cause in site.run(*words.split(), site.result.app_id, code=2).stderr


def test_logs_follows_until_the_application_ends(site, tmp_path):
    go = tmp_path / "go"

    def talk(ctx):
        import os
        import time

        os.write(1, "before\né".encode()[:-1])
        while not go.exists():
            time.sleep(0.01)
        os.write(1, "é after".encode()[1:])

    dag = mc.DAG("talk")
    dag.vertex("v", talk, 1)
    client = mc.Client.at(site.address)
    handle = client.submit(dag)
    command = site.command("logs", "-f", handle.app_id, "--vertex", "v")
    with subprocess.Popen(command, env=site.env, stdout=subprocess.PIPE, text=True) as logs:
        with client:
            assert logs.stdout.readline().startswith("==> v, task 0, attempt 0 on node-")
            assert logs.stdout.readline() == "before\n"
            go.touch()
            handle.wait()
        assert logs.stdout.read() == "é after\n\n"
    assert logs.returncode == 0


def test_local_mode_has_a_report_too():
    with mc.Client.local(network=False) as client:
        report = report_of(Application(client.run(sums()).history_dir))
    assert '"name":"sums","state":"SUCCEEDED"' in report and '"notice":""' in report
