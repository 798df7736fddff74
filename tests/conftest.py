"""The cluster that most tests share, and a state directory apart from the user's."""

import signal

import pytest

import minicluster as mc

SIZE = {"nodes": 2, "vcores": 2, "memory_mb": 4096}


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and our children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(tmp_path_factory.mktemp("home")))
        # A test that names an s3:// path must never send botocore to look for cloud credentials.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture
def cluster(request):
    """`mini_cluster` with two nodes of two slots, whatever the machine, unless a test is marked."""
    request.node.add_marker(pytest.mark.minicluster(**SIZE))
    return request.getfixturevalue("mini_cluster")


@pytest.fixture
def client(cluster):
    return cluster.client()


@pytest.fixture(scope="module", params=["direct", "network", "cluster"])
def each_mode(request):
    """Like `any_client`, but one session serves all the tests of a module."""
    if request.param == "cluster":
        clusters = request.getfixturevalue("mini_clusters")
        with clusters.lease(**SIZE) as cluster:
            yield cluster.client()
    else:
        with mc.Client.local(network=request.param == "network") as client:
            yield client
