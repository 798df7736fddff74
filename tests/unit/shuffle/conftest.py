import pytest
from support.shuffle import Node


@pytest.fixture(scope="module")
def near(tmp_path_factory):
    node = Node("node-0", tmp_path_factory.mktemp("near"))
    yield node
    node.stop()


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    node = Node("node-1", tmp_path_factory.mktemp("far"))
    yield node
    node.stop()


@pytest.fixture
def own_node(tmp_path):
    """A node that the test may stop or empty."""
    node = Node("node-2", tmp_path)
    yield node
    node.stop()
