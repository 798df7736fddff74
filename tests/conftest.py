"""The cluster that most tests share, and a state directory apart from the user's."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def cluster(mini_clusters):
    """`mini_cluster` with two nodes of two slots, whatever the machine."""
    with mini_clusters.lease(nodes=2, vcores=2, memory_mb=4096) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return cluster.client()
