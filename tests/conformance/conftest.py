import pytest


@pytest.fixture(scope="module")
def roomy_cluster(mini_clusters):
    """Three nodes on which no attempt is preempted, so that attempt numbers are exact."""
    with mini_clusters.lease(nodes=3, vcores=16, memory_mb=20_000) as cluster:
        yield cluster
