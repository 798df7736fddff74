import contextlib
import http.client
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shuffle import APP, OTHER_APP, OTHER_SECRET, SECRET

from minicluster.rpc import tokens
from minicluster.rpc.shuffle_admin import authorization, bytes_served, dag_path, delete_dag
from shuffle_handler.protocol import ENTRY, FAILED, Request

PATH = dag_path(APP, 1)
TOKEN = authorization(SECRET)


@contextlib.contextmanager
def call(node, body=b"", *, method="POST", path=PATH, token=TOKEN):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", node.port)) as connection:
        connection.request(method, path, body, {"Authorization": token} if token else {})
        yield connection.getresponse()


def asking_for(*outputs, partitions=range(1)):
    return Request([output.stem.name for output in outputs], partitions).to_json()


@pytest.mark.parametrize(
    "token",
    [
        None,
        "Bearer ",
        "Bearer é",
        TOKEN[:-1],
        authorization(OTHER_SECRET),
        "Bearer " + tokens.issue(SECRET, tokens.CLIENT),
    ],
)
@pytest.mark.parametrize(
    ("method", "path"), [("POST", PATH), ("DELETE", PATH), ("GET", f"/apps/{APP}"), ("GET", "/")]
)
def test_every_call_needs_the_applications_shuffle_token(far, token, method, path):
    output = far.produce(0, [[[b"private"]]])
    with call(far, asking_for(output), method=method, path=path, token=token) as response:
        assert response.status == 401
    assert output.data.exists()


def test_an_application_sees_only_its_own_files(far):
    body = asking_for(far.produce(0, [[[b"private"]]]))
    with call(far, body) as response:
        assert b"private" in response.read()
    with call(
        far, body, path=dag_path(OTHER_APP, 1), token=authorization(OTHER_SECRET)
    ) as response:
        assert ENTRY.unpack_from(response.read())[1] == FAILED


@pytest.mark.parametrize(
    "change",
    [
        {"outputs": ["../dag-2/1_0_0_0_0"]},
        {"outputs": ["1_0_0_0_0\n"]},
        {"outputs": [7]},
        {"outputs": {"1_0_0_0_0": 1}},
        {"outputs": ["1_0_0_0_0"] * 10_001},
        {"partitions": [-1, 1]},
        {"partitions": [1, 1]},
        {"partitions": [0, 10**30]},
        {"partitions": [0.0, 1]},
        {"keys": ["zz", None]},
        {"keys": ["00"]},
        {"keys": [None, None], "partitions": [0, 2]},
    ],
)
def test_a_malformed_request_is_refused(far, change):
    body = json.dumps({"outputs": ["1_0_0_0_0"], "partitions": [0, 1]} | change)
    with call(far, body) as response:
        assert response.status == 400


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=30) | st.sampled_from([b"[" * 100_000, b"[]", b"null", b'"a"']))
def test_a_body_that_is_no_request_is_refused(far, body):
    with call(far, body) as response:
        assert response.status == 400


def test_a_partition_that_does_not_exist_is_an_error_for_that_output(far):
    with call(far, asking_for(far.produce(0, [[[b"x"]]]), partitions=range(1, 2))) as response:
        assert b"it has 1 partitions, and no number 1" in response.read()


def test_a_reader_that_stalls_or_drops_blocks_nobody(near, far, caplog):
    large, small = far.produce(0, [[[bytes(32 << 20)]]]), far.produce(0, [[[b"x"]]])
    with call(far, asking_for(large)) as stalled:
        assert stalled.status == 200
        assert near.consumer([small]).read() == [(0, 0, [[b"x"]])]
    assert near.consumer([small]).read() == [(0, 0, [[b"x"]])]
    assert not caplog.records


def test_a_file_cut_while_it_is_sent_does_not_spoil_the_next(far):
    large, small = far.produce(0, [[[bytes(32 << 20)]]]), far.produce(1, [[[b"x"]]])
    with call(far, asking_for(large, small)) as response:
        os.truncate(large.data, 0)
        assert response.read().endswith(small.data.read_bytes())


def test_deleting_a_dag_frees_its_files_only(own_node):
    output = own_node.produce(0, [[[b"x"]]])
    delete_dag(own_node.url, APP, SECRET, 2)
    delete_dag(own_node.url, OTHER_APP, OTHER_SECRET, 1)
    assert output.data.exists()
    delete_dag(own_node.url, APP, SECRET, 1)
    assert list(own_node.local_dir.iterdir()) == []


def test_a_refused_call_raises(far):
    with pytest.raises(ConnectionError, match="401"):
        bytes_served(far.url, APP, OTHER_SECRET)


def test_the_handler_loads_neither_numpy_nor_arrow():
    code = "import sys, shuffle_handler.service; print({'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
