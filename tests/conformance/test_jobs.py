"""Tez's cases for whole jobs and for local mode, on the examples."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.jobs import one_vertex, wait_until

import minicluster as mc
from minicluster.examples import (
    cartesianproduct,
    dedup,
    hashjoin,
    joindatagen,
    joinvalidate,
    orderedwordcount,
    pagerank,
    simplesession,
    sortmergejoin,
)
from minicluster.launch.state import find_application

EVEN_TERMS = sorted(f"term{n}" for n in range(0, 20, 2))
ORDERED_COUNTS = [f"a_{i}\t{2 * (11 - i)}" for i in range(10, 0, -1)]


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("all").write_text("".join(f"term{n}\n" for n in range(20)))
    Path("even").write_text("\n".join(EVEN_TERMS))
    Path("words").mkdir()
    for name in "ab":
        Path("words", name).write_text("".join(f"a_{i}\t" * (11 - i) for i in range(1, 11)))


def parts(folder):
    assert Path(folder, "_SUCCESS").exists()
    return sorted(Path(folder).glob("part-*"))


def lines(folder):
    return [line for part in parts(folder) for line in part.read_text().splitlines()]


def drive(client, job):
    results = []
    with contextlib.suppress(StopIteration):
        while True:
            results.append(client.run(job.send(results[-1] if results else None)))
    return results


@pytest.mark.parametrize("broadcast", [None, "doBroadcast"])
def test_j1_hash_join(each_mode, broadcast):
    each_mode.run(hashjoin.build("all", "even", 1, "out", broadcast))
    assert len(parts("out")) == 1
    assert sorted(lines("out")) == EVEN_TERMS


def test_j2_ordered_word_count_ascends(each_mode):
    each_mode.run(orderedwordcount.build("words", "out", 2))
    assert lines("out") == ORDERED_COUNTS


@pytest.mark.parametrize("n", [2, 1], ids=["J3", "M3"])
def test_one_session_runs_two_word_counts(each_mode, n):
    results = drive(each_mode, simplesession.build(["words"] * 2, ["out1", "out2"], n))
    assert lines("out1") == lines("out2") == ORDERED_COUNTS
    assert len(results) == 2
    assert results[0].app_id == results[1].app_id


def test_j4_generated_data_joins_to_what_was_expected(each_mode):
    each_mode.run(joindatagen.build("large", 1048576, "small", 524288, "expected", 2))
    each_mode.run(hashjoin.build("large", "small", 2, "joined"))
    [result] = drive(each_mode, joinvalidate.build("expected", "joined", 3))
    assert result.counters["JOIN_VALIDATE"] == {"MISSING_KEY_EXISTS": 0}
    assert sorted(lines("joined")) == sorted(set(lines("large")) & set(lines("small")))
    assert sum(map(len, lines("large"))) == pytest.approx(1048576, abs=50)
    assert len(lines("joined")) == pytest.approx(len(lines("large")) / 5, abs=2)


def test_j5_sort_merge_join_counts_each_input_and_output(each_mode):
    dag = sortmergejoin.build("all", "even", 1, "out")
    dag.conf = mc.Config.check({"tez.task.generate.counters.per.io": True})
    counters = each_mode.run(dag).vertices["joiner"].counters
    assert lines("out") == EVEN_TERMS
    sides = [counters[f"TaskCounter_joiner_INPUT_input{n}"] for n in (1, 2)]
    assert [side["REDUCE_INPUT_GROUPS"] for side in sides] == [20, 10]
    for name in "SHUFFLE_BYTES", "NUM_SHUFFLED_INPUTS", "REDUCE_INPUT_GROUPS":
        assert counters["TaskCounter"][name] == sides[0][name] + sides[1][name] > 0
    assert counters["TaskCounter_joiner_OUTPUT_joinOutput"]["OUTPUT_RECORDS"] == 10
    assert counters["TaskCounter"]["OUTPUT_RECORDS"] == 10


def test_j6_status_lists_vertices_in_the_order_of_their_edges(each_mode):
    dag = mc.DAG("order")
    for number in 4, 5, 6, 1, 2, 3:
        dag.vertex(f"v{number}", lambda ctx: None, 1)
    for source, destination in "13", "23", "34", "35", "46", "56":
        dag.edge(f"v{source}", f"v{destination}")
    handle = each_mode.submit(dag)
    assert handle.wait().state == "SUCCEEDED"
    order = list(handle.status().vertices)
    assert [{*order[:2]}, order[2], {*order[3:5]}, order[5]] == [
        {"v1", "v2"},
        "v3",
        {"v4", "v5"},
        "v6",
    ]


@pytest.mark.parametrize("on_dag_success", [True, False])
def test_j7_every_sink_of_vertices_and_their_group_is_committed(each_mode, on_dag_success):
    names = {"v1": 1, "v2": 10, "both": 3, "v3": 4}
    names = {owner: [f"{owner}-{n}" for n in range(count)] for owner, count in names.items()}
    sinks = {owner: {name: mc.TextSink(name) for name in names[owner]} for owner in names}

    def write(ctx):
        for name in names[ctx.vertex] + names["both"] * (ctx.vertex != "v3"):
            ctx.output(name).write(ctx.vertex)

    dag = mc.DAG("sinks", {"tez.am.commit-all-outputs-on-dag-success": on_dag_success})
    v1, v2, v3 = (dag.vertex(name, write, 1, sinks=sinks[name]) for name in ("v1", "v2", "v3"))
    dag.edge(dag.group("both", v1, v2, sinks=sinks["both"]), v3)
    each_mode.run(dag)
    for owner in names:
        for name in names[owner]:
            assert lines(name) == (["v1", "v2"] if owner == "both" else [owner])


def test_j8_an_idle_session_times_out_and_its_client_starts_another(cluster):
    with cluster.client({"tez.session.am.dag.submit.timeout.secs": 1}) as client:
        first = client.run(one_vertex(lambda ctx: None)).app_id
        assert "Session timed out" in wait_until(lambda: find_application(first).diagnostics)
        assert client.run(one_vertex(lambda ctx: None)).app_id != first


@pytest.mark.parametrize("mode", ["-unpartitioned", "-partitioned"])
def test_j9_ten_by_ten_records_make_four_tasks_and_a_hundred_pairs(each_mode, mode):
    Path("digits").write_text(" ".join("0123456789"))
    dag = cartesianproduct.build(mode, "digits", "digits", "digits", "out")
    key = "tez.cartesian-product."
    dag.conf = mc.Config.check({f"{key}max-parallelism": 10, f"{key}min-ops-per-worker": 25})
    assert each_mode.run(dag).vertices["Vertex4"].parallelism == 4
    assert sorted(lines("out")) == [f"{a}\t{b}" for a in range(10) for b in range(10)]


@pytest.mark.parametrize("network", [False, True])
def test_m1_local_sessions_in_turn_are_different_applications(network):
    results = []
    for _ in range(2):
        with mc.Client.local(network=network) as local:
            results.append(local.run(one_vertex(lambda ctx: None)))
    assert [result.vertices["only"].state for result in results] == ["SUCCEEDED"] * 2
    assert results[0].app_id != results[1].app_id


@pytest.mark.parametrize("network", [False, True])
def test_m2_without_a_session_a_failed_dag_leaves_the_client_alive(network):
    with mc.Client.local(network=network, conf={"tez.am.mode.session": False}) as local:
        result = local.submit(one_vertex(lambda ctx: 1 / 0)).wait()
        assert (result.state, result.vertices["only"].state) == ("FAILED", "FAILED")
        assert [attempt.state for attempt in result.attempts("only")] == ["FAILED"] * 4
        assert local.run(one_vertex(lambda ctx: None)).app_id != result.app_id


@pytest.mark.parametrize(
    ("mode", "counted"),
    [("ordered", {"DistinctKeys": 3}), ("unordered", {"DistinctKeys": 3, "DuplicatesSkipped": 3})],
)
def test_dedup_keeps_each_keys_first_or_last_value(each_mode, mode, counted):
    dag = dedup.build(mode)
    result = each_mode.run(dag)
    assert result.collected() == [(1, 10), (2, 20), (3, 30)]
    assert result.counters["Dedup"] == counted
    dag.vertices["Source"].processor = lambda ctx: ctx.output().write_all(
        zip("aab", "xyz", strict=True)
    )
    for first_only, value in ("true", "x"), ("false", "y"), (False, "y"):
        dag.conf = mc.Config.check({"dedup.emit.first.only": first_only})
        assert each_mode.run(dag).collected() == [("a", value), ("b", "z")]


def test_page_rank_converges_in_one_session(client):
    links = {"a": "bc", "b": "c", "c": "ad", "d": "", "e": "cc"}
    Path("links").write_text("a b\na c\n\nb c\nc a d\ne c c\n")
    results = drive(client, pagerank.build("links", "out", tolerance=1e-4))
    ranks = {page: float(rank) for page, rank in map(str.split, lines("out"))}
    assert sum(ranks.values()) == pytest.approx(1)
    for page in links:
        given = sum(ranks[p] / len(set(to)) for p, to in links.items() if page in to)
        assert ranks[page] == pytest.approx(0.03 + 0.85 * (given + ranks["d"] / 5), abs=1e-4)
    assert 5 < len(results) < 100
    assert len({result.app_id for result in results}) == 1


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("dedup unordered --conf dedup.emit.first.only=false", 0),
        ("cartesianproduct -partitioned all even all out", 0),
        ("hashjoin all even 2 out doBroadcast", 0),
        ("simplesession words,words out1,out2 2", 0),
        ("joinvalidate all even", 1),
        ("hashjoin all even 0 out", 2),
        ("sortmergejoin all even 1 words", 2),
        ("pagerank all words", 2),
        ("dedup sideways", 2),
    ],
)
def test_examples_take_tezs_arguments_and_exit_by_their_outcome(arguments, code):
    command = [sys.executable, "-m", "minicluster", "submit", "--local", "--json"]
    done = subprocess.run(command + arguments.split(), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert code == 2 or json.loads(done.stdout)["state"] == "SUCCEEDED"
