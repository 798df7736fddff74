import pytest

import minicluster as mc


@pytest.fixture(scope="module")
def roomy_cluster():
    """Three nodes on which no attempt is preempted, so that attempt numbers are exact."""
    with mc.MiniCluster(nodes=3, vcores=16, memory_mb=20_000) as cluster:
        yield cluster
