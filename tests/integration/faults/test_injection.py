import json
import subprocess
import sys

import pytest
from support.jobs import expected_sums, one_vertex, sums
from support.mishaps import mishaps, node_states, records

import minicluster as mc
from minicluster import faults
from minicluster.launch import control
from minicluster.launch.layout import StateDir

AFTER_ALL_PRODUCERS = {"tez.shuffle-vertex-manager.min-src-fraction": 1}


def run_sums(client, *injected, maps=4, conf=None):
    result = client.run(sums(maps, 3, conf=AFTER_ALL_PRODUCERS | (conf or {})), faults=injected)
    assert sorted(result.collected()) == sorted(expected_sums(maps).items())
    return result


@pytest.fixture(params=["cluster", "local"])
def either_client(request):
    if request.param == "cluster":
        yield request.getfixturevalue("client")
    else:
        with mc.Client.local(network=False) as client:
            yield client


@pytest.mark.parametrize(
    ("fault", "words"),
    [(faults.LoseOutput("emit", 1), "No such file"), (faults.CorruptOutput("emit", 1), "checksum")],
)
def test_only_the_producer_of_a_damaged_output_runs_again(either_client, fault, words):
    result = run_sums(either_client, fault)
    blamed = [mishap for mishap in mishaps(result) if mishap[3] != "INTERNAL_PREEMPTION"]
    assert blamed == [("emit", 1, "FAILED", "OUTPUT_LOST")]
    assert words in result.attempts("emit")[1].diagnostics
    assert [injected.description for injected in result.faults] == [repr(fault)]


def test_damage_that_persists_is_reported_with_producer_node_and_cause(client):
    with pytest.raises(mc.DAGFailed) as failure:
        run_sums(client, faults.CorruptOutput("emit", 1, attempts=100))
    last = [a for a in failure.value.result.attempts("emit") if a.task == 1][-1]
    assert f"task 1 of vertex 'emit' on {last.node}" in str(failure.value)
    assert "checksum" in str(failure.value)


@pytest.mark.parametrize("at", ["start", "end"])
def test_an_attempt_fails_before_or_after_its_work_and_commits_nothing(either_client, tmp_path, at):
    def work(ctx):
        (tmp_path / f"ran {ctx.attempt}").touch()
        ctx.output().write(ctx.attempt)

    dag = mc.DAG("retried")
    dag.vertex("only", work, 1, sinks={"out": mc.TextSink(tmp_path / "out")})
    result = either_client.run(dag, faults=[faults.FailAttempt("only", 0, attempts=2, at=at)])
    assert mishaps(result) == [("only", 0, "FAILED", "APPLICATION_ERROR")] * 2
    assert len(list(tmp_path.glob("ran *"))) == (3 if at == "end" else 1)
    assert [part.read_text() for part in (tmp_path / "out").glob("part-*")] == ["2\n"]


def test_a_slow_attempt_takes_its_time_and_can_be_killed(either_client):
    result = run_sums(either_client, faults.SlowAttempt("emit", 0, 0.2))
    slow = result.attempts("emit")[0]
    assert slow.ended_at - slow.started_at >= 0.2
    with pytest.raises(TimeoutError):
        either_client.run(sums(), faults=[faults.SlowAttempt("emit", 0, 1000)], timeout=0.2)


@pytest.mark.parametrize("at", ["start", "end"])
def test_a_container_is_killed_by_a_real_signal(client, at):
    result = run_sums(client, faults.KillContainer("add", 1, at=at))
    assert mishaps(result) == [("add", 1, "FAILED", "CONTAINER_EXITED")]
    assert "SIGKILL" in result.attempts("add")[1].diagnostics


@pytest.mark.parametrize("node", ["node-0", "node-1", "node-2", ("emit", 2)])
def test_a_killed_node_costs_no_attempt_and_stays_dead(cluster, client, node):
    result = run_sums(client, faults.KillNode(node, after=("emit", 4)))
    (injected,) = result.faults
    first_runs = [a for a in result.attempts("emit") if a.number == 0]
    victim = first_runs[2].node if node == ("emit", 2) else node
    assert injected.nodes == (victim,)
    assert node_states(cluster)[victim] == "LOST"
    assert {state for _, _, state, _ in mishaps(result)} <= {"KILLED"}
    assert [a.state == "KILLED" for a in first_runs] == [a.node == victim for a in first_runs]


@pytest.mark.parametrize("tasks", [4, 400])
def test_nothing_starts_or_succeeds_between_the_trigger_and_the_fault(client, tasks):
    nth = tasks * 3 // 4
    result = client.run(one_vertex(lambda ctx: None, tasks), faults=[faults.KillAM(("only", nth))])
    kinds = [record.WhichOneof("event") for record in records(result.history_dir)]
    fired = kinds.index("fault_injected")
    assert kinds[:fired].count("attempt_ended") == nth
    assert kinds[fired - 1 : fired + 2] == ["attempt_ended", "fault_injected", "master_started"]


def test_a_fault_is_not_repeated_by_the_next_master(cluster, client):
    log = next(StateDir().logs.glob(f"{client.run(sums()).app_id.split('_')[1]}.log"))
    restarts = log.read_text().count("asks for RestartRM")
    result = run_sums(client, faults.RestartRM(("emit", 1)), faults.KillAM(("emit", 3)))
    assert [injected.description[:6] for injected in result.faults] == ["Restar", "KillAM"]
    assert log.read_text().count("asks for RestartRM") == restarts + 1


def test_a_restart_of_the_resource_manager_fails_no_attempt(cluster, client):
    before = control.command(cluster.address, "processes")["resource_manager"]
    result = run_sums(client, faults.RestartRM(after=("emit", 2)))
    assert control.command(cluster.address, "processes")["resource_manager"] != before
    assert not [m for m in mishaps(result) if m[2] == "FAILED"]
    assert sum(record.HasField("master_started") for record in records(result.history_dir)) == 1


def test_a_short_pause_only_delays_the_job(client):
    pauses = [faults.PauseNode(f"node-{n}", 0.3, after=("emit", 4)) for n in range(3)]
    result = run_sums(client, *pauses)
    assert mishaps(result) == []
    assert max(a.ended_at for a in result.attempts("add")) - result.faults[0].time >= 0.3


def test_a_job_works_around_a_link_that_stays_cut(client):
    dag = sums(3, 3, conf=AFTER_ALL_PRODUCERS)
    for vertex in dag.vertices.values():
        vertex.hints = [(f"node-{n}",) for n in range(3)]
    result = client.run(dag, faults=[faults.CutLink("node-0", "node-1", 1000, after=("emit", 3))])
    assert dict(result.collected()) == expected_sums(3)
    assert "OUTPUT_UNREACHABLE" in {cause for *_, cause in mishaps(result)}
    assert {state for _, _, state, _ in mishaps(result)} == {"KILLED"}


def test_tasks_leave_a_full_disk(client):
    result = run_sums(client, faults.FillDisk("node-1"), maps=12)
    assert {cause for *_, cause in mishaps(result)} == {"NODE_DISK_ERROR"}
    assert "node-1" not in {a.node for a in result.attempts("emit") if a.state == "SUCCEEDED"}


def test_full_disks_everywhere_fail_the_dag_and_name_the_folder_until_healed(cluster, client):
    run_sums(client)  # So that containers are running when the disks fill.
    with pytest.raises(mc.DAGFailed, match=r"No space left.*/node-\d/application_"):
        run_sums(client, *(faults.FillDisk(node) for node in cluster.nodes))
    cluster.heal()
    assert mishaps(run_sums(client)) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (faults.KillNode("node-9"), "node-0, node-1, node-2"),
        (faults.KillAM(after=("emitt", 1)), "'emit', 'add'"),
        (faults.KillAM(after=("emit", 3)), "only 2 task"),
        (faults.FailAttempt("add", 2), "only 2 task"),
        (faults.LoseOutput("add", 0), "no edge leaves"),
        (faults.CutLink("node-0", "node-0", 1), "two different nodes"),
        (faults.KillAM, "not one of the faults"),
    ],
)
def test_a_fault_that_cannot_fire_is_refused(client, fault, words):
    with pytest.raises(mc.Refused, match=words):
        client.submit(sums(), faults=[fault])


@pytest.mark.parametrize("fault", [faults.KillAM(), faults.KillContainer("emit", 0)])
def test_local_mode_refuses_to_kill_processes(fault):
    with mc.Client.local() as client, pytest.raises(mc.Refused, match="MiniCluster"):
        client.run(sums(), faults=[fault])


def test_a_fault_that_never_fired_fails_the_dag_before_it_commits(client, tmp_path):
    dag = mc.DAG("short")
    ports = {"sources": {"in": mc.ListSource([1])}, "sinks": {"out": mc.TextSink(tmp_path / "out")}}
    dag.vertex("only", lambda ctx: None, **ports)
    with pytest.raises(mc.DAGFailed, match=r"KillAM\(after=\('only', 5\)\) never fired: only 1"):
        client.run(dag, faults=[faults.KillAM(after=("only", 5))])
    assert list(tmp_path.iterdir()) == []
    assert client.run(dag, faults=[faults.KillAM(after=("only", 5), optional=True)]).faults == []


def test_submit_injects_the_faults_of_a_file(tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n")
    (tmp_path / "faults").write_text('KillAM()\nKillNode("node-1")  # Comments are fine.\n')
    submit = [sys.executable, "-m", "minicluster", "submit", "--json", "--faults", "faults"]
    job = ["wordcount", "in.txt", "out", "1"]
    done = subprocess.run(submit + job, cwd=tmp_path, capture_output=True, text=True)
    assert json.loads(done.stdout)["state"] == "SUCCEEDED"
    assert "Injected KillNode('node-1') on node-1." in done.stderr
    assert (tmp_path / "out/part-00000").read_text() == "a\t2\nb\t1\n"
    assert subprocess.run([*submit, "--local", *job], cwd=tmp_path).returncode == 2
