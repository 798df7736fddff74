"""Real Ray clusters for tests and benchmarks, in namespaces that no packet can leave.

Ray asks cloud metadata addresses who its provider is, even with usage statistics off. So `run`
gives a command network, PID and mount namespaces of its own, with those probes off as well, and
`RayCluster` starts nowhere else. When the command ends, the kernel ends all that it left.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SHORT_FOLDER = "/tmp"  # For scratch folders, since Ray keeps Unix sockets in them.
_ROOT = Path(__file__).resolve().parent.parent
_SCRATCH = "ISOLATED_RAY_SCRATCH"
_UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
_SUBNET = "10.77.0"
_PORT = 6379
_START_TIMEOUT_S = 120
# An idle worker is kept, as in the peers' benchmarks: Ray Data would keep starting new ones.
_SYSTEM_CONFIG = '{"kill_idle_workers_interval_ms": 0}'


def _isolated(script: str) -> list[str]:
    """The shell stays as process 1, to reap orphans."""
    as_root = ["--map-root-user"] * (os.geteuid() != 0)
    return [*_UNSHARE, "--net", *as_root, "sh", "-ec", f"ip link set lo up; {script}; exit"]


def obstacle() -> str:
    """Why such a cluster cannot be made here. Empty if it can."""
    if missing := [tool for tool in ("unshare", "ip") if not shutil.which(tool, path=_PATH)]:
        return f"Isolating Ray needs {' and '.join(missing)} (util-linux and iproute2)."
    script = "ip link add hub type bridge; ip link add port0 type veth peer name eth0"
    tried = subprocess.run(_isolated(script), capture_output=True, text=True, env={"PATH": _PATH})
    return f"Cannot make a network namespace: {tried.stderr}" if tried.returncode else ""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ray", dir=SHORT_FOLDER) as folder:
        yield Path(folder)


def run(
    command: Sequence[str], scratch: Path, env: Mapping[str, str], **options: Any
) -> subprocess.CompletedProcess[str]:
    env = environment(scratch) | dict(env)
    return subprocess.run(isolated(command), cwd=scratch, env=env, text=True, **options)


def isolated(command: Sequence[str]) -> list[str]:
    """To be run with `environment`."""
    return _isolated(shlex.join(command))


def environment(scratch: Path) -> dict[str, str]:
    # Without this file Ray probes, and without the URL it reports that it was told not to report.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        _SCRATCH: str(scratch),
        "PATH": _PATH,
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(_ROOT),
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    }


class Node(NamedTuple):
    ip: str
    temporary: Path  # Its TMPDIR.
    process: subprocess.Popen[bytes]

    def kill(self) -> None:
        """All its processes at once, as when a machine fails."""
        self.process.kill()
        self.process.wait()


class RayCluster:
    """The head shares this process's namespaces, so that this process can be its client.

    With `apart`, every other node has a network namespace and an address of its own. Each has its
    own, empty, `private` folder and state directory.
    """

    def __init__(self, nodes: int, *, apart: bool, options: Sequence[str] = ()) -> None:
        if _SCRATCH not in os.environ or _output("ip route show default"):
            raise RuntimeError("Ray starts only inside the namespaces of isolated_ray.run.")
        self.scratch = Path(os.environ[_SCRATCH])
        self.private = self.scratch / "private"
        self.private.mkdir()
        os.environ["MINICLUSTER_HOME"] = str(self.private / "home")
        self._apart = apart
        self._options = ["--num-cpus=1", f"--memory={4 * 2**30}", *options]
        self.nodes: list[Node] = []
        if apart:
            _output(f"ip link add hub type bridge; ip address add {_SUBNET}.1/24 dev hub")
            _output("ip link set hub up")
        self.address = f"{self._ip(0)}:{_PORT}"
        for number in range(nodes):
            self.add_node(wait=not number)
        for node in self.nodes:
            self._await(node)

    def close(self) -> None:
        head, *others = self.nodes
        for node in others:
            node.kill()
        head.process.terminate()  # It has no namespace whose end would take its processes along.
        head.process.wait()

    def _ip(self, number: int) -> str:
        # Given 127.0.0.1, Ray would look for another address.
        return f"{_SUBNET}.{number + 1}" if self._apart else "127.0.0.2"

    def add_node(
        self, env: Mapping[str, str] = {}, python: str = sys.executable, *, wait: bool = True
    ) -> Node:
        number = len(self.nodes)
        ip, temporary = self._ip(number), self.scratch / f"n{number}"
        temporary.mkdir()
        start = [python, "-m", "ray.scripts.scripts", "start", "--block", *self._options]
        start += [f"--node-ip-address={ip}", "--disable-usage-stats"]
        # Below the ports that the kernel hands out, or Ray now and then refuses its own choice.
        start += [f"--min-worker-port={20_000 + 1000 * number}", "--max-worker-port=32000"]
        if number:
            line = self._as_own_machine(ip, [*start, f"--address={self.address}"])
        else:
            head = ["--head", f"--port={_PORT}", "--include-dashboard=false"]
            line = [*start, *head, f"--system-config={_SYSTEM_CONFIG}"]
        with open(f"{temporary}.log", "wb") as log:
            environment = os.environ | {"TMPDIR": str(temporary), "PYTHONUNBUFFERED": "1", **env}
            process = subprocess.Popen(
                line, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        assert process.stdin
        with process.stdin:
            if number and self._apart:
                _plug_in(process.pid, f"port{number}")
        self.nodes.append(node := Node(ip, temporary, process))
        if wait:
            self._await(node)
        return node

    def _as_own_machine(self, ip: str, command: list[str]) -> list[str]:
        # Ray would put this node's sockets among the head's, and race with others for their names.
        own = self.private, self.nodes[0].temporary
        steps = ["cat", *(f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in own)]
        if self._apart:  # `cat` waits until it is plugged in.
            steps += [
                f"ip address add {ip}/24 dev eth0",
                "ip link set eth0 up",
                "ip link set lo up",
            ]
        script = "; ".join([*steps, shlex.join(command), "exit"])
        return [*_UNSHARE, *["--net"] * self._apart, "sh", "-ec", script]

    def _await(self, node: Node) -> None:
        log, deadline = Path(f"{node.temporary}.log"), time.monotonic() + _START_TIMEOUT_S
        while "Ray runtime started" not in log.read_text():
            if node.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"A Ray node did not start:\n{log.read_text()}")
            time.sleep(0.05)


def _plug_in(pid: int, port: str) -> None:
    while os.readlink(f"/proc/{pid}/ns/net") == os.readlink("/proc/self/ns/net"):
        time.sleep(0.005)
    _output(f"ip link add {port} type veth peer name eth0 netns {pid}")
    _output(f"ip link set {port} master hub up")


def _output(script: str) -> str:
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE).stdout.decode()
