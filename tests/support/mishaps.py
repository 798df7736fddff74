"""Ways to hold a job at a chosen point, and to see what happened to it."""

import time

from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.journal.file import read_journal
from minicluster.rpc.journal_pb2 import Record


class Gate:
    """Code in any process waits at it, until the test opens it."""

    def __init__(self, folder):
        self._folder = folder / "gate"
        self._folder.mkdir()

    def wait(self, name):
        (self._folder / f"at {name}").touch()
        while not (self._folder / "open").exists():
            time.sleep(0.005)

    def waiting(self):
        return len(list(self._folder.glob("at *")))

    def open(self):
        (self._folder / "open").touch()


def mishaps(result):
    """The attempts that did not succeed."""
    return [
        (vertex, attempt.task, attempt.state, attempt.cause)
        for vertex in result.vertices
        for attempt in result.attempts(vertex)
        if attempt.state != "SUCCEEDED"
    ]


def records(history_dir):
    return [Record.FromString(data) for data in read_journal(history_dir).records]


def application(cluster, app_id):
    with ResourceManagerClient(cluster.address) as manager:
        return next(report for report in manager.applications() if report.id == app_id)


def node_states(cluster):
    with ResourceManagerClient(cluster.address) as manager:
        return {node.id: node.State.Name(node.state) for node in manager.describe().nodes}
