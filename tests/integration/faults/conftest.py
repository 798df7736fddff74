import pytest


@pytest.fixture
def cluster(mini_clusters):
    with mini_clusters.lease(nodes=3, vcores=4) as cluster:
        yield cluster


@pytest.fixture
def impatient_cluster(mini_clusters):
    """It gives a node up after a second."""
    conf = {"yarn.nm.liveness-monitor.expiry-interval-ms": 1000}
    with mini_clusters.lease(nodes=3, vcores=2, conf=conf) as cluster:
        yield cluster
