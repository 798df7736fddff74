import contextlib
import json
import os
import signal
import socket
import stat
import subprocess
import sys
import threading

import psutil
import pytest
from support.jobs import is_gone, wait_until
from support.yarn import Yarn, processes_of

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.launch import control, state
from minicluster.launch.cluster import MiniCluster

OWNER = """
from minicluster.launch.control import run_cluster
run_cluster(nodes=2, on_ready=lambda address: print("up", flush=True))
"""


@contextlib.contextmanager
def busy_cluster(tmp_path):
    """An owner in mid-job: a task has a detached child, and partial output among user files."""
    source = f"""
        from minicluster.fs import scratch
        scratch.claim(ctx.staging_dir, "{tmp_path}/partial", "{tmp_path}/out")
        os.mkdir("{tmp_path}/partial")
        os.system("setsid sleep 1000 & echo started")
        signal.pause()
    """
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline() == b"up\n"
            address = state.find_cluster()
            with Yarn(address, tmp_path) as yarn:
                master = yarn.master()
                task = master.launch(source).container
                wait_until(lambda: master.stdout(task))
                yield owner, address, processes_of(address)
                assert master.stdout(task) == "started"
        finally:
            owner.kill()


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("owner", signal.SIGINT),
        ("owner", signal.SIGKILL),
        ("keeper", signal.SIGKILL),
        ("supervisor", signal.SIGKILL),
        ("supervisor", signal.SIGTERM),
    ],
)
def test_nothing_but_history_survives_a_signal(home, tmp_path, victim, number):
    with busy_cluster(tmp_path) as (owner, address, processes):
        pids = control.command(address, "processes") | {"supervisor": address.pid}
        os.kill(pids.get(victim, owner.pid), number)
        wait_until(lambda: all(map(is_gone, processes)))
        assert list(home.runs.iterdir()) == []
        assert not (tmp_path / "partial").exists()
        assert [record.state for record in state.kept_applications()] == ["KILLED"]


@pytest.mark.parametrize("paused", [False, True])
def test_stop_returns_when_nothing_is_left(home, tmp_path, monkeypatch, paused):
    with busy_cluster(tmp_path) as (owner, address, (_, *processes)):
        if paused:
            monkeypatch.setattr(control, "_STOP_TIMEOUT_S", 0.2)
            os.kill(address.pid, signal.SIGSTOP)
        assert control.stop_cluster()
        assert all(map(is_gone, processes))
        assert list(home.runs.iterdir()) == []
        assert not (tmp_path / "partial").exists()
        assert owner.wait() == int(paused)


def test_the_next_start_clears_a_cluster_that_died_all_at_once(home, tmp_path):
    with busy_cluster(tmp_path) as (owner, _, processes):
        victims = [psutil.Process(owner.pid), *processes]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in reversed(victims):
                process.send_signal(number)
        wait_until(lambda: all(map(is_gone, processes)))
        (stale,) = home.runs.iterdir()
        with pytest.raises(ClusterUnreachable):
            state.find_cluster()
        control.run_cluster(nodes=1, on_ready=lambda _: control.stop_cluster())
        assert not stale.exists()
        assert not (tmp_path / "partial").exists()


def test_stop_never_signals_the_process_that_took_over_a_stale_pid(home):
    home.create()
    stale = home.runs / "1700000000000"
    stale.mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        address = {"name": "default", "pid": bystander.pid, "resource_manager": "", "token": ""}
        (stale / "address.json").write_text(json.dumps(address))
        (stale / "name").write_text("default")
        assert not control.stop_cluster()
    assert bystander.returncode == 0
    assert not stale.exists()


def test_a_detached_cluster_frees_its_starters_pipes_and_holds_its_name(home, tmp_path):
    script = "from minicluster.launch.control import start_cluster; start_cluster('ci', nodes=1)"
    try:
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, timeout=60)
        address = state.find_cluster("ci")
        with Yarn(address, tmp_path) as yarn:
            assert yarn.master().output_of("print('ran')") == "ran"
        with pytest.raises(Refused, match="already running"):
            control.start_cluster("ci")
    finally:
        assert control.stop_cluster("ci")
    assert stat.S_IMODE(home.path.stat().st_mode) == 0o700
    files = [path for path in home.path.rglob("*") if path.is_file()]
    assert files
    assert not any(address.token in file.read_text() for file in files)


PORT_KEYS = [f"minicluster.port.{name}" for name in ("resource-manager", "web", "webhdfs")]


def free_ports():
    """Below those that the kernel hands out, so that nobody takes one meanwhile."""
    for port in range(20_000 + os.getpid() % 5000, 30_000):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


def test_rounds_of_start_and_stop_on_the_same_ports_leak_nothing_in_the_owner(home):
    ports = dict(zip(PORT_KEYS, free_ports(), strict=False))
    cluster = MiniCluster(nodes=2, conf=ports)
    descriptors, threads = set(os.listdir("/proc/self/fd")), set(threading.enumerate())
    for _ in range(10):
        with cluster:
            processes = processes_of(cluster.address)
            places = cluster.address.resource_manager, cluster.web_url, cluster.webhdfs_url
            assert [int(place.rpartition(":")[2]) for place in places] == list(ports.values())
        assert all(map(is_gone, processes))
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    assert set(threading.enumerate()) <= threads
    assert list(home.runs.iterdir()) == []
    assert [log.read_text() for log in home.logs.iterdir()] == [""] * 10
    with pytest.raises(ClusterUnreachable, match="not running"):
        cluster.client()


@pytest.mark.parametrize("key", PORT_KEYS)
def test_a_fixed_port_that_is_in_use_is_named(home, key):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ClusterUnreachable, match=f"Cannot listen on port {port}.*{key}"):
            MiniCluster(nodes=1, conf={key: port}).start()


FOUR_WORKERS = """
import os, pathlib, time
import pytest
from minicluster.client.resource_manager import ResourceManagerClient

@pytest.mark.parametrize("n", range(4))
def test_alone(mini_cluster, n):
    mini_cluster.client()
    pathlib.Path(f"up-{os.getpid()}").touch()
    while len(list(pathlib.Path().glob("up-*"))) < 4:
        time.sleep(0.01)
    with ResourceManagerClient(mini_cluster.address) as manager:
        assert len(manager.applications()) == 1
"""


def test_four_pytest_workers_each_see_only_their_own_application(home, tmp_path):
    (tmp_path / "test_four.py").write_text(FOUR_WORKERS)
    command = [sys.executable, "-m", "pytest", "-n", "4", "test_four.py"]
    assert "4 passed" in subprocess.check_output(command, cwd=tmp_path, text=True, timeout=100)


def test_stopping_a_cluster_closes_its_clients_first(home):
    with MiniCluster(nodes=1) as cluster:
        cluster.client().prewarm(1)
    assert [record.state for record in state.kept_applications()] == ["SUCCEEDED"]


def test_the_starters_folder_is_not_importable_in_containers(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f".:{tmp_path}/library")
    with MiniCluster(nodes=1) as cluster, Yarn(cluster.address, tmp_path) as yarn:
        path = json.loads(yarn.master().output_of("print(json.dumps(sys.path))"))
    assert str(tmp_path) not in path
    assert f"{tmp_path}/library" in path


def test_a_cluster_that_cannot_start_says_why(home, tmp_path, monkeypatch):
    (tmp_path / "grpc.py").write_text("raise ImportError('broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ClusterUnreachable, match="broken install"):
        MiniCluster().start()
    assert list(home.runs.iterdir()) == []


def test_a_foreground_cluster_that_dies_says_why(home):
    def kill_supervisor(address):
        os.kill(address.pid, signal.SIGKILL)

    with pytest.raises(ClusterUnreachable, match="supervisor was killed by SIGKILL"):
        control.run_cluster(nodes=1, on_ready=kill_supervisor)


def test_a_state_directory_that_cannot_be_written_is_named(home):
    home.path.touch()
    with pytest.raises(Refused, match=f"{home.path}.*MINICLUSTER_HOME"):
        MiniCluster().start()


def test_a_cluster_starts_from_a_deleted_folder(home, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["relative", str(tmp_path)]))
    monkeypatch.chdir(gone)
    gone.rmdir()
    with MiniCluster(nodes=1) as cluster:
        assert [node.id for node in cluster.nodes] == ["node-0"]
