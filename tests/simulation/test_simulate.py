"""`minicluster simulate` agrees with arithmetic, and replays real applications."""

import json
import time

import pytest
from click.testing import CliRunner

import minicluster as mc
from minicluster.cli.simulate import simulate_command

GIB = 2**30
TEN_TIB = "--nodes 40 --maps 2560 --block-mib 4096"


def simulate(options):
    result = CliRunner().invoke(simulate_command, f"{options} --json", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    prediction = json.loads(result.output)
    return prediction | prediction["counters"]["DAGCounter"]


def test_ten_tib_through_one_link_take_hours():
    prediction = simulate(f"{TEN_TIB} --remote-share 1 --link-mbit 10000")
    assert prediction["makespan_s"] == pytest.approx(10 * 2**40 * 8 / 10e9, rel=0.01)
    assert prediction["network_bytes"] == 10 * 2**40


def test_ten_tib_read_in_place_take_minutes():
    prediction = simulate(f"{TEN_TIB} --disk-mib 1024")
    assert prediction["makespan_s"] == pytest.approx(10 * 1024 / 40, rel=0.05)


def test_only_remote_blocks_cross_the_network():
    prediction = simulate("--nodes 40 --maps 2000 --block-mib 128 --remote-share 0.03")
    assert prediction["network_bytes"] == pytest.approx(7.5 * GIB, rel=0.02)
    assert prediction["DATA_LOCAL_TASKS"] == pytest.approx(1940, abs=1)


def test_a_prediction_is_printed_in_units_that_people_read():
    output = CliRunner().invoke(simulate_command, "--maps 12 --remote-share 1").output
    rows = [line.split() for line in output.splitlines()]
    assert ["Network", "1.5", "GiB"] in rows


def test_a_shuffle_moves_all_but_each_reducers_own_share():
    prediction = simulate("--nodes 8 --maps 80 --replication 8 --reducers 16 --shuffle-share 1")
    assert prediction["network_bytes"] == pytest.approx(10 * GIB * 7 / 8, rel=0.02)


def test_locality_off_leaves_placement_to_chance():
    job = "--nodes 6 --racks 2 --maps 600 --replication 2 --block-mib 4 --link-mbit 100"
    on, off = simulate(job), simulate(f"{job} --no-locality")
    assert on["DATA_LOCAL_TASKS"] >= 0.95 * 600
    assert off["DATA_LOCAL_TASKS"] == pytest.approx(200, rel=0.15)
    assert off["makespan_s"] > 2 * on["makespan_s"]


def test_a_slow_link_between_racks_limits_the_shuffle():
    job = "--nodes 8 --racks 2 --maps 80 --replication 8 --reducers 16 --shuffle-share 1"
    each_way_s = 10 * GIB / 4 / (100e6 / 8)
    assert simulate(f"{job} --rack-mbit 100")["makespan_s"] == pytest.approx(each_way_s, rel=0.05)


def test_failures_cost_attempts_and_a_seed_repeats_them():
    job = "--maps 400 --reducers 10 --task-s 1 --node-failures 2 --task-failures 0.02"
    prediction = simulate(job)
    assert prediction["NUM_FAILED_TASKS"] > 0 < prediction["NUM_KILLED_TASKS"]
    assert prediction == simulate(job) != simulate(f"{job} --seed 1")


def test_a_real_application_is_replayed_on_its_own_and_on_a_larger_cluster(cluster):
    dag = mc.DAG("naps")
    naps = dag.vertex("nap", lambda ctx: (time.sleep(0.1), ctx.output().write(1, "x" * 9999)), 12)
    dag.edge(naps, dag.vertex("read", lambda ctx: None, 3), mc.Broadcast())
    with cluster.client() as client:
        result = client.run(dag)
    work_s = [a.ended_at - a.started_at for a in result.attempts("nap")]
    own, larger = (simulate(f"--app {result.app_id} {nodes}") for nodes in ("", "--nodes 100"))
    assert own["NUM_SUCCEEDED_TASKS"] == larger["NUM_SUCCEEDED_TASKS"] == 15
    assert own["makespan_s"] >= sum(work_s) / 4
    assert max(work_s) <= larger["makespan_s"] < own["makespan_s"]
    assert larger["network_bytes"] >= 3 * 10 * 9999
