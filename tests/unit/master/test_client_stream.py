"""What the master sends its client."""

from support.simulation import NOTHING, Simulation, plan_of

import minicluster as mc
from am.core.application import Application
from am.core.outbox import Outbox
from am.shell.session import Session
from minicluster.api.config import Config
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.resource_manager_pb2 import Allocation, ToMaster
from minicluster.rpc.session_pb2 import FromClient, Submit


def test_a_dags_records_close_with_its_end_although_a_container_comes_in_the_same_turn():
    dag = mc.DAG("doomed")
    dag.vertex("only", NOTHING, 1)
    out, sent = Outbox(0), []
    application = Application(Config(), out)
    session = Session(application, recovered=False)
    session.attach(sent.append)
    session.on_request(FromClient(submit=Submit(dag=1, plan=plan_of(dag))))
    application.settle()
    application.run.fail(journal.OWN_TASK_FAILURE, "Boom")
    application.settle()

    application.run.aborted()
    application.on_resources(ToMaster(allocations=[Allocation(container="late", node="node-0")]))
    application.settle()
    session.record(out.records, [record.SerializeToString() for record in out.records])
    session.settle()

    assert sent[-1].records.finished
    end = journal.Record.FromString(sent[-1].records.records[-1]).dag_finished
    assert (end.state, end.diagnostics) == (journal.FAILED, "Boom")


def test_a_new_master_keeps_no_records_of_dags_that_its_client_saw_end():
    dag = mc.DAG("small")
    dag.vertex("only", NOTHING, 1)
    simulation = Simulation()
    for _ in range(3):
        simulation.run(dag)
    simulation.cluster.kill_master()
    assert simulation.run(dag).state == "SUCCEEDED"
    assert not simulation.cluster.process.master.session._stories
