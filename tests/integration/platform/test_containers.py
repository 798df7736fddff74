import json
import os
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from support.jobs import is_gone, wait_until
from support.yarn import pb, resource

both_launchers = pytest.mark.parametrize("spawn", [False, True], ids=["fork", "spawn"])


@both_launchers
def test_a_container_has_its_own_process_folder_and_environment(master, shared_cluster, spawn):
    source = """
        print(json.dumps({
            "pid": os.getpid(), "cwd": os.getcwd(), "work_dir": ctx.work_dir, "path": sys.path,
            "env": dict(os.environ), "argv": sys.orig_argv, "secret": ctx.app_secret,
            "term": signal.getsignal(signal.SIGTERM), "fds": os.listdir("/proc/self/fd"),
        }))
    """
    seen = json.loads(master.output_of(source, env={"COLOUR": "red"}, spawn=spawn))
    others = [os.getpid(), shared_cluster.address.pid, master.report.master_pid]
    assert seen["pid"] not in others + [node.pid for node in shared_cluster.nodes]
    assert seen["cwd"] == seen["work_dir"]
    assert not os.path.exists(seen["work_dir"])
    assert not {"", os.getcwd()} & set(seen["path"])
    assert (seen["env"]["COLOUR"], seen["term"]) == ("red", 0)
    assert seen["fds"] == ["0", "1", "2", "3"]
    for secret in (shared_cluster.token, seen["secret"]):
        assert secret not in json.dumps([seen["env"], seen["argv"]])


def test_the_processes_that_fork_stay_single_threaded(master, shared_cluster):
    modules = ["pyarrow.compute", "pyarrow.parquet", "task_runtime.fetch"]
    source = "print(len(os.listdir(f'/proc/{os.getppid()}/task')))"
    assert master.output_of(source, preload=modules) == "1"
    assert psutil.Process(shared_cluster.address.pid).num_threads() == 1


def test_preloaded_modules_are_there_with_pools_sized_and_random_numbers_fresh(master):
    source = """
        arrow, random = sys.modules["pyarrow"], sys.modules["numpy.random"]
        print(arrow.cpu_count(), random.random())
    """
    older = master.launch(node="node-1")
    modules = ["pyarrow", "numpy.random", "no_such_module"]
    one, two = (master.output_of(source, preload=modules, vcores=n).split() for n in (1, 2))
    assert (one[0], two[0]) == ("1", "2")
    assert one[1] != two[1]
    master.send(releases=[older.container])
    assert master.next("exits").reason == pb.ContainerExit.STOPPED


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("raise KeyError('the cause')", 1, "KeyError: 'the cause'"),
        ("sys.exit(7)", 7, "exited with code 7"),
        ("print('last words', file=sys.stderr); os.killpg(0, 15)", -15, "last words"),
    ],
)
def test_an_exit_is_reported_with_its_code_and_stderr(master, source, code, words):
    end = master.run(source)
    assert (end.reason, end.exit_code) == (end.EXITED, code)
    assert words in end.diagnostics


def test_a_container_that_was_never_launched_can_be_released(master):
    master.ask()
    master.send(releases=[master.next("allocations").container])
    assert master.next("exits").reason == pb.ContainerExit.STOPPED


@both_launchers
def test_nothing_that_a_container_started_outlasts_it(master, spawn):
    source = """
        import atexit
        atexit.register(signal.pause)
        threading.Thread(target=threading.Event().wait).start()
        os.system("setsid sleep 1000 & echo $!")
    """
    assert not psutil.pid_exists(int(master.output_of(source, spawn=spawn)))


def test_one_containers_end_spares_the_children_of_another(master):
    other = master.launch("os.system('sleep 1000 & echo $!'); signal.pause()", node="node-0")
    child = psutil.Process(int(wait_until(lambda: master.stdout(other.container))))
    master.output_of("pass", node="node-0")
    assert not is_gone(child)


def test_editing_shipped_files_does_not_reach_the_next_container(master, tmp_path):
    shipped = [
        resource(tmp_path / "files.zip", {"words.txt": "original"}),
        resource(tmp_path / "code.zip", {"mine.py": "X = 1"}, pb.LocalResource.PYTHON_PATH),
    ]
    source = """
        import mine
        print(Path("words.txt").read_text(), mine.X)
        Path("words.txt").write_text("edited")
        Path(mine.__file__).write_text("X = 22")
    """
    for _ in range(2):
        assert master.output_of(source, resources=shipped, node="node-0") == "original 1"


def test_a_missing_resource_fails_the_launch_and_is_named(master, tmp_path):
    missing = pb.LocalResource(path=str(tmp_path / "missing.zip"), digest="00")
    end = master.run("pass", resources=[missing])
    assert end.reason == end.LAUNCH_FAILED
    assert missing.path in end.diagnostics


def test_idle_forks_and_mapped_files_do_not_count_against_the_memory_limit(master):
    source = """
        import mmap
        held = b"x" * (60 * 2**20)
        with open("file", "w+b") as file:
            file.truncate(100 * 2**20)
            mapped = mmap.mmap(file.fileno(), 0)
        mapped.find(b"x")
        for _ in range(3):
            if not os.fork():
                signal.pause()
        print("ready")
        signal.pause()
    """
    healthy = master.launch(source, memory_mb=100, node="node-0")
    wait_until(lambda: master.stdout(healthy.container))
    # Its end shows that the node has measured since.
    greedy = master.launch("held = b'x' * 2**26; signal.pause()", memory_mb=50, node="node-0")
    assert master.next("exits").container == greedy.container
    master.send(releases=[healthy.container])
    assert master.next("exits").reason == pb.ContainerExit.STOPPED


def test_a_container_over_its_memory_is_killed_with_use_and_limit_stated(master):
    source = "os.fork(); held = b'x' * (60 * 2**20); signal.pause()"
    end = master.run(source, memory_mb=100)
    assert end.reason == end.OVER_MEMORY
    assert "limit of 100 MB" in end.diagnostics
    assert 100 < int(end.diagnostics.split("for using ")[1].split()[0]) < 160


@pytest.mark.parametrize(("spawn", "count"), [(False, 200), (True, 12)], ids=["fork", "spawn"])
def test_many_containers_that_fork_while_using_grpc_end_quietly(master, spawn, count):
    source = """
        import grpc
        from minicluster.rpc import channels
        grpc.channel_ready_future(channels.connect(ctx.resource_manager)).result()
        subprocess.run(["true"], preexec_fn=os.getpid, check=True)
    """
    for _ in range(count):
        master.launch(source, spawn=spawn)
    ends = [master.next("exits") for _ in range(count)]
    assert {(end.reason, end.exit_code) for end in ends} == {(pb.ContainerExit.EXITED, 0)}
    logs = Path(master.report.history_dir, "logs")
    assert {file.read_text() for file in logs.glob("*/stderr")} == {""}


def test_each_node_serves_shuffle_but_not_without_a_token(shared_cluster, master):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for node in shared_cluster.nodes:
        assert master.output_of("print(ctx.services['shuffle'])", node=node.id) == node.shuffle_url
        with pytest.raises(urllib.error.HTTPError) as refusal:
            opener.open(node.shuffle_url, timeout=60)
        with refusal.value:
            assert refusal.value.code in (401, 403, 404)


def test_variables_that_a_process_reads_at_its_start_take_effect(master):
    assert master.output_of("print(time.tzname[0])", env={"TZ": "ABC-3"}) == "ABC"
    assert master.output_of("print(sys.flags.optimize)", env={"PYTHONOPTIMIZE": "1"}) == "1"


def test_a_work_folder_is_removed_even_if_made_read_only(master, tmp_path):
    (tmp_path / "linked").mkdir(0o500)
    source = f"""
        os.makedirs("a/b/c")
        os.symlink("{tmp_path}/linked", "a/link")
        os.chmod("a/b", 0)
        os.chmod("a", 0o500)
        print(ctx.work_dir)
    """
    assert not os.path.exists(master.output_of(source))
    assert (tmp_path / "linked").stat().st_mode & 0o777 == 0o500
