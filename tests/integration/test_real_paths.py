"""Nothing is faked: separate processes, shuffle over HTTP, and a token on every call."""

import os

import grpc
import psutil
import pytest
from support.jobs import expected_sums, one_vertex, sums

from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.rpc import channels, shuffle_admin, tokens
from minicluster.rpc.session_pb2 import FromClient
from minicluster.rpc.session_pb2_grpc import SessionStub
from minicluster.rpc.umbilical_pb2 import FromContainer
from minicluster.rpc.umbilical_pb2_grpc import UmbilicalStub


@pytest.fixture
def manager(cluster):
    manager = ResourceManagerClient(cluster.address)
    yield manager
    manager.close()


def report_of(manager, app_id):
    return next(report for report in manager.applications() if report.id == app_id)


def test_every_role_is_a_process_of_its_own(cluster, client, manager):
    result = client.run(one_vertex(lambda ctx: ctx.output().write(os.getpid(), ctx.node), 2))
    tasks = dict(result.collected("out"))
    assert sorted(tasks.values()) == ["node-0", "node-1"]
    assert {a.pid: a.node for a in result.attempts("only")} == tasks
    pids = [os.getpid(), manager.describe().pid, report_of(manager, result.app_id).master_pid]
    pids += [*tasks, *(node.pid for node in cluster.nodes)]
    assert len(set(pids)) == 7
    assert all(map(psutil.pid_exists, pids))


@pytest.mark.parametrize(("maps", "reducers"), [(1, 1), (1, 2), (2, 2)])
def test_even_a_tiny_shuffle_crosses_http(cluster, client, maps, reducers):
    result = client.run(sums(maps, reducers))
    assert dict(result.collected("out")) == expected_sums(maps)
    counters = result.counters["TaskCounter"]
    secret = tokens.application_secret(cluster.token, result.app_id)
    used = {attempt.node for attempt in result.attempts("emit")}
    served = sum(
        shuffle_admin.bytes_served(node.shuffle_url, result.app_id, secret)
        for node in cluster.nodes
        if node.id in used
    )
    assert served >= counters["SHUFFLE_BYTES_HTTP"] > 0


def test_without_local_fetch_every_byte_crosses_http(client):
    result = client.run(sums(4, 4, conf={"tez.runtime.optimize.local.fetch": False}))
    counters = result.counters["TaskCounter"]
    assert counters["SHUFFLE_BYTES_HTTP"] == counters["SHUFFLE_BYTES"] > 0
    assert counters["SHUFFLE_BYTES_DISK_DIRECT"] == 0


def test_the_master_refuses_every_token_but_the_callers_own(cluster, client, manager):
    app_id = client.run(one_vertex(lambda ctx: None)).app_id
    secret = tokens.application_secret(cluster.token, app_id)
    foreign = tokens.application_secret(cluster.token, "another application")
    container = tokens.container_subject(1, "any")
    for_neither = [
        "",
        cluster.token,
        tokens.issue(secret, tokens.SHUFFLE),
        tokens.issue(secret, tokens.container_subject(0, "of an earlier master")),
        tokens.issue(foreign, tokens.CLIENT),
        tokens.issue(foreign, container),
    ]
    with channels.connect(report_of(manager, app_id).master_address) as channel:
        calls = [
            (SessionStub(channel).Attach, FromClient(shut_down=True), container),
            (UmbilicalStub(channel).Connect, FromContainer(pid=1), tokens.CLIENT),
        ]
        for call, request, other_subject in calls:
            for token in [*for_neither, tokens.issue(secret, other_subject)]:
                with pytest.raises(grpc.RpcError) as refusal:
                    list(call(iter([request]), metadata=channels.bearer(token)))
                assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert client.run(one_vertex(lambda ctx: None)).app_id == app_id
