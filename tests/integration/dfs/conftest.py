import pytest
from support.dfs import replica_files
from support.jobs import wait_until


@pytest.fixture
def racked(mini_clusters):
    """Six nodes in two racks, with no block of an earlier test left on them."""
    conf = {"dfs.client.socket-timeout": 1500}
    with mini_clusters.lease(nodes=6, racks=2, vcores=1, conf=conf) as cluster:
        cluster.dfs.ls("/")
        wait_until(lambda: not replica_files(cluster.address))
        yield cluster


@pytest.fixture
def dfs(racked):
    return racked.dfs
