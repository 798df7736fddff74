import pytest
from support.yarn import Yarn

from minicluster.launch.cluster import MiniCluster
from minicluster.launch.layout import StateDir


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "home"))
    return StateDir()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    cluster = MiniCluster(nodes=2, racks=2, vcores=2, memory_mb=2048)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(tmp_path_factory.mktemp("home")))
        cluster.start()
    yield cluster
    cluster.stop()


@pytest.fixture
def yarn(shared_cluster, tmp_path):
    with Yarn(shared_cluster.address, tmp_path) as yarn:
        yield yarn


@pytest.fixture
def master(yarn):
    return yarn.master()
