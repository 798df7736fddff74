"""A mini cluster with TLS: jobs run as ever, and nothing answers in the clear or to strangers."""

import json
import ssl
import subprocess
import sys

import grpc
import pytest

import minicluster as mc
from minicluster import faults
from minicluster.rpc import channels, shuffle_admin, tls, tokens
from minicluster.rpc.resource_manager_pb2 import ApplicationRef, DescribeClusterRequest
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub

pytestmark = pytest.mark.minicluster(nodes=2, vcores=1, conf={"minicluster.tls.enabled": True})


def blobs_across_nodes():
    """Large enough that the handler streams them."""

    def emit(ctx):
        for key in range(4):
            ctx.output().write(key, bytes([key]) * 2**20)

    def measure(ctx):
        for key, values in ctx.input():
            ctx.output().write(key, sum(value.count(key) for value in values))

    dag = mc.DAG("blobs")
    first = dag.vertex("emit", emit, 2, hints=["node-0", "node-1"])
    dag.edge(first, dag.vertex("measure", measure, 2, sinks={"out": mc.CollectSink()}))
    return dag


@pytest.mark.parametrize("fault", [None, faults.KillAM, faults.RestartRM])
def test_a_shuffle_crosses_tls_and_survives_faults(mini_client, fault):
    result = mini_client.run(
        blobs_across_nodes(), faults=[fault(after=("emit", 1))] if fault else []
    )
    assert sorted(result.collected("out")) == [(key, 2**21) for key in range(4)]
    assert any(group["SHUFFLE_BYTES_HTTP"] for group in result.counters.values())


def test_the_shuffle_handler_answers_only_over_tls_with_its_certificate(mini_cluster, mini_client):
    app_id = mini_client.run(blobs_across_nodes()).app_id
    call = mini_cluster.nodes[0].shuffle_url, app_id
    secret = tokens.application_secret(mini_cluster.token, app_id)
    assert call[0].startswith("https://")
    shuffle_admin.bytes_served(*call, secret, mini_cluster.address.tls)
    with pytest.raises(ConnectionError, match="401"):
        shuffle_admin.bytes_served(*call, "another secret", mini_cluster.address.tls)
    with pytest.raises(ssl.SSLCertVerificationError):
        shuffle_admin.bytes_served(*call, secret, tls.new_identity())
    with pytest.raises(ConnectionError):
        shuffle_admin.bytes_served(*call, secret)


def test_grpc_servers_answer_only_over_tls_with_their_certificate(mini_cluster, mini_client):
    app_id = mini_client.run(blobs_across_nodes()).app_id
    address, token = mini_cluster.address, channels.bearer(mini_cluster.token)
    with channels.connect(address.resource_manager, address.tls) as channel:
        reports = ResourceManagerStub(channel).WatchApplication(
            ApplicationRef(id=app_id), metadata=token
        )
        master = next(reports).master_address

    def answer(server, identity):
        with channels.connect(server, identity) as channel, pytest.raises(grpc.RpcError) as error:
            ResourceManagerStub(channel).DescribeCluster(DescribeClusterRequest(), timeout=30)
        return error.value.code()

    for server in (address.resource_manager, master):
        assert answer(server, address.tls) != grpc.StatusCode.UNAVAILABLE
        assert answer(server, "") == grpc.StatusCode.UNAVAILABLE
        assert answer(server, tls.new_identity()) == grpc.StatusCode.UNAVAILABLE


def test_start_takes_tls_as_an_option():
    def command(*words):
        line = [sys.executable, "-m", "minicluster", *words, "--name", "with-tls"]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout

    command("start", "--tls", "--nodes", "1")
    try:
        status = command("status", "--json")
    finally:
        command("stop")
    assert json.loads(status)["nodes"][0]["shuffle_url"].startswith("https://")
    assert "PRIVATE KEY" not in status
