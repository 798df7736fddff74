"""Drive a resource manager directly, with the test in the part of the application master."""

import collections
import contextlib
import hashlib
import itertools
import queue
import textwrap
import zipfile
from pathlib import Path

import psutil

from minicluster.rpc import channels, tokens
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub

Report = pb.ApplicationReport
TIMEOUT_S = 60


def processes_of(address):
    keeper = psutil.Process(address.pid).parent()
    return [keeper, *keeper.children(recursive=True)]


def resource(path, files, use=pb.LocalResource.WORK_DIR):
    """`files` maps names, or ZipInfos, to contents."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return pb.LocalResource(path=str(path), digest=digest, use=use)


class Yarn:
    """A client of the resource manager. On exit it kills the applications that it submitted."""

    def __init__(self, address, folder):
        self.address = address
        self.channel = channels.connect(address.resource_manager)
        self.stub = ResourceManagerStub(self.channel)
        source = Path(__file__).with_name("yarn_app.py").read_text()
        use = pb.LocalResource.PYTHON_PATH
        self.code = resource(folder / "yarn_app.zip", {"yarn_app.py": source}, use)
        self._undo = contextlib.ExitStack()
        self._undo.callback(self.channel.close)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._undo.close()

    def call(self, method, request):
        metadata = channels.bearer(self.address.token)
        return getattr(self.stub, method)(request, metadata=metadata, timeout=TIMEOUT_S)

    def nodes(self):
        return self.call("DescribeCluster", pb.DescribeClusterRequest()).nodes

    def spec(self, source=None, resources=(), **fields):
        return pb.LaunchSpec(
            entry="yarn_app:idle" if source is None else "yarn_app:run_source",
            payload=textwrap.dedent(source or "").encode(),
            resources=[self.code, *resources],
            **fields,
        )

    def submit(self, source=None, master_mb=256, task_mb=256, max_attempts=1):
        spec = pb.ApplicationSpec(
            name="test",
            master=self.spec(source),
            master_resources=pb.Resources(memory_mb=master_mb),
            task_resources=pb.Resources(memory_mb=task_mb, vcores=1),
            max_attempts=max_attempts,
        )
        report = self.call("SubmitApplication", spec)
        self._undo.callback(self._kill_if_running, report)
        return report

    def _kill_if_running(self, report):
        if Path(report.staging_dir).exists():
            self.kill(report)

    def kill(self, report):
        return self.call("KillApplication", pb.ApplicationRef(id=report.id))

    def wait_for(self, report, condition):
        reports = self.call("WatchApplication", pb.ApplicationRef(id=report.id))
        try:
            return next(filter(condition, reports))
        finally:
            reports.cancel()

    def wait_for_end(self, report):
        return self.wait_for(report, lambda now: now.finished_at)

    def master_token(self, report):
        secret = tokens.application_secret(self.address.token, report.id)
        return tokens.issue(secret, tokens.master_subject(report.id, report.epoch))

    def master(self, report=None):
        """Speak for the master of `report`, or of a new application, whose own process idles."""
        report = self.wait_for(report or self.submit(), lambda now: now.master_pid)
        master = Master(self, report)
        self._undo.callback(master.close)
        return master


class Master:
    def __init__(self, yarn, report):
        self.yarn = yarn
        self.report = report
        self._ids = itertools.count(1)
        self._outbox = queue.SimpleQueue()
        self._heard = collections.defaultdict(collections.deque)
        self._stream = yarn.stub.Allocate(
            iter(self._outbox.get, None),
            metadata=channels.bearer(yarn.master_token(report)),
            timeout=2 * TIMEOUT_S,
        )
        self.send(register_address="127.0.0.1:1")
        self.nodes = [self.next("nodes") for _ in yarn.nodes()]

    def close(self):
        self._outbox.put(None)

    def send(self, **fields):
        self._outbox.put(pb.FromMaster(**fields))

    def next(self, kind):
        """The next item of this field of ToMaster."""
        while not self._heard[kind]:
            for field, value in next(self._stream).ListFields():
                self._heard[field.name].extend([value] if field.name == "headroom" else value)
        return self._heard[kind].popleft()

    def ask(self, memory_mb=256, vcores=1, **fields):
        resources = pb.Resources(memory_mb=memory_mb, vcores=vcores)
        self.send(asks=[pb.Ask(id=next(self._ids), resources=resources, **fields)])

    def launch(self, source=None, *, memory_mb=256, vcores=1, node=None, **fields):
        self.ask(memory_mb, vcores, preferred_nodes=[node] if node else [])
        allocation = self.next("allocations")
        spec = self.yarn.spec(source, **fields)
        self.send(launches=[pb.Launch(container=allocation.container, spec=spec)])
        return allocation

    def run(self, source, **fields):
        self.launch(source, **fields)
        return self.next("exits")

    def output_of(self, source, **fields):
        end = self.run(source, **fields)
        assert (end.reason, end.exit_code) == (end.EXITED, 0), end.diagnostics
        return self.stdout(end.container)

    def stdout(self, container):
        file = Path(self.report.history_dir, "logs", container, "stdout")
        return file.read_text().strip() if file.exists() else ""

    def finish(self, state=Report.SUCCEEDED):
        self.send(finish=pb.Finish(state=state))
        return self.yarn.wait_for_end(self.report)
