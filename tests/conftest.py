"""Clusters that tests share, and a state directory apart from the user's."""

import pytest

import minicluster as mc


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def cluster(_private_home):
    """Leave it as you found it: a test that kills nodes starts a cluster of its own."""
    with mc.MiniCluster(nodes=2, vcores=2, memory_mb=4096) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """A session of this test's own on the shared cluster."""
    with cluster.client() as client:
        yield client
