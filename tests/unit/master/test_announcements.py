"""A container is sent an edge's outputs once, however many consumers it runs."""

from types import SimpleNamespace

from am.core.commands import SendInputs
from am.shell.wire import ContainerWire
from minicluster.rpc.announcements import Announcements
from minicluster.rpc.journal_pb2 import AttemptId
from minicluster.rpc.umbilical_pb2 import InputUpdate, SourceOutput


class Edge:
    input, source_offset, destination = 0, 10, None

    def list(self, sources):
        self.snapshot = [
            InputUpdate(outputs=[SourceOutput(source=s, payload=b"x" * 100)]).SerializeToString()
            if s in sources
            else b""
            for s in range(1500)
        ]


def test_a_repeated_list_is_left_out_and_a_changed_one_is_sent_again():
    wire, reader, edge, sent = ContainerWire(), Announcements(), Edge(), []
    container = SimpleNamespace(id="c", prewarmed=False)
    wire.connect(container, sent.append)

    def tell(task):
        attempt = SimpleNamespace(id=AttemptId(task=task))
        wire.send_inputs(SendInputs(container, attempt, edge, edge.snapshot))
        wire.flush()
        heard = [output.source - 10 for _, news in reader.read(sent[-1]) for output in news]
        return heard, sent[-1].ByteSize() > 10_000

    some = [*range(300), 1499]
    edge.list(some)
    assert [tell(0), tell(1)] == [(some, True), (some, False)]
    fewer = [*range(600, 900)]
    edge.list(fewer)
    assert [tell(2), tell(3)] == [(fewer, True), (fewer, False)]
