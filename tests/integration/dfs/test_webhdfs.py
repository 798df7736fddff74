"""WebHDFS, through the clients that people use."""

import hashlib
import http.client
import json
from urllib.parse import urlsplit

import fsspec
import hdfs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.dfs import flip_byte, noise, replica_files
from support.jobs import wait_until

CONTENT = noise(9 * 2**20 + 5)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def fs(racked):
    port = urlsplit(racked.webhdfs_url).port
    options = {"host": "127.0.0.1", "port": port, "token": racked.token}
    return fsspec.filesystem("webhdfs", skip_instance_cache=True, **options)


@pytest.fixture
def hdfs_client(racked):
    return hdfs.TokenClient(racked.webhdfs_url, racked.token)


@pytest.fixture
def ask(racked):
    """Sends the target as it is: `requests` would tidy it."""

    def ask(method, target, token=racked.token):
        connection = http.client.HTTPConnection(urlsplit(racked.webhdfs_url).netloc)
        connection.request(method, target, headers={"Authorization": f"Bearer {token}"})
        with connection.getresponse() as response:
            answer = response.status, json.loads(response.read())
        connection.close()
        return answer

    return ask


def test_fsspec_uploads_lists_reads_ranges_renames_and_deletes(fs, dfs, tmp_path):
    (tmp_path / "local").write_bytes(CONTENT)
    fs.put(str(tmp_path / "local"), "/a b/é+1")
    assert len(dfs.blocks("/a b/é+1")) == 1  # Though it came as several appends.
    assert [(e["name"], e["size"]) for e in fs.ls("/a b", detail=True)] == [
        ("/a b/é+1", len(CONTENT))
    ]
    assert fs.cat_file("/a b/é+1", 5_000_000, 5_000_100) == CONTENT[5_000_000:5_000_100]
    fs.mv("/a b/é+1", "/moved")
    assert fs.cat("/moved") == CONTENT
    assert fs.ukey("/moved")["bytes"] == hashlib.md5(CONTENT).hexdigest()
    assert fs.content_summary("/")["spaceConsumed"] == 2 * len(CONTENT)
    fs.rm("/moved")
    with pytest.raises(FileNotFoundError):
        fs.cat("/moved")


def test_pyarrow_writes_and_reads_a_partitioned_data_set(fs):
    table = pa.table({"n": range(1000), "part": [n % 3 for n in range(1000)]})
    pq.write_to_dataset(table, "/table", partition_cols=["part"], filesystem=fs)
    read = pq.read_table("/table", filesystem=fs, filters=[("part", "=", 1)])
    assert read["n"].to_pylist() == list(range(1, 1000, 3))


def test_the_hdfs_package_uploads_lists_reads_ranges_renames_and_deletes(hdfs_client, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/big").write_bytes(CONTENT)
    path = hdfs_client.upload("relative", str(tmp_path / "in"), blocksize=2**20, replication=3)
    assert path.startswith("/user/")
    [(name, status)] = hdfs_client.list("relative/sub", status=True)
    assert (name, status["blockSize"], status["replication"]) == ("big", 2**20, 3)
    with hdfs_client.read("relative/sub/big", offset=2**20 - 3, length=6) as reader:
        assert reader.read() == CONTENT[2**20 - 3 : 2**20 + 3]
    hdfs_client.write("relative/sub/big", iter([b"more", b" still"]), append=True)
    hdfs_client.set_permission("relative/sub/big", "600")
    hdfs_client.rename("relative/sub/big", "/")
    assert hdfs_client.status("/big")["permission"] == "600"
    hdfs_client.download("/big", str(tmp_path / "out"))
    assert (tmp_path / "out").read_bytes() == CONTENT + b"more still"
    assert [hdfs_client.delete("/big"), hdfs_client.delete("/big")] == [True, False]


def test_the_clients_are_told_of_an_existing_file_and_a_bad_path(fs, hdfs_client):
    hdfs_client.write("/f", b"first")
    with pytest.raises(hdfs.HdfsError, match="already exists") as raised:
        hdfs_client.write("/f", b"second")
    assert raised.value.exception == "FileAlreadyExistsException"
    assert fs.cat("/f") == b"first"
    with pytest.raises(ValueError, match="Invalid path"):
        fs.mkdir("/12:30")


@pytest.mark.parametrize("cause", ["dead", "corrupt"])
def test_a_lost_block_is_an_error_and_never_data(racked, dfs, fs, hdfs_client, cause):
    dfs.write_bytes("/f", CONTENT[: 3 * 2**20], block_size=2**20, replication=1)
    [holder] = dfs.blocks("/f")[2].nodes
    if cause == "dead":
        next(node for node in racked.nodes if node.id == holder).kill()
    else:
        for file in replica_files(racked.address, holder):
            flip_byte(file)
        # Nobody knows of the damage yet, so the reply may have begun, and can only break off.
        with pytest.raises((OSError, RuntimeError)):
            fs.cat("/f")
    with pytest.raises(RuntimeError, match="Could not obtain the block"):
        fs.cat("/f")
    with pytest.raises(hdfs.HdfsError) as raised, hdfs_client.read("/f"):
        pass
    assert raised.value.exception == "BlockMissingException"


@pytest.mark.parametrize(
    ("request_line", "status", "exception"),
    [
        ("GET /webhdfs/v1/../../etc/passwd?op=OPEN", 400, "IllegalArgument"),
        ("GET /webhdfs/v1/d/%2e%2e/%2e%2e/x?op=OPEN", 400, "IllegalArgument"),
        ("GET /etc/passwd?op=OPEN", 400, "IllegalArgument"),
        ("GET /webhdfs/v1/a%00b?op=OPEN", 400, "IllegalArgument"),
        ("GET /webhdfs/v1/%ff?op=OPEN", 400, "IllegalArgument"),
        ("PUT /webhdfs/v1/d/f?op=RENAME&destination=/../f", 400, "IllegalArgument"),
        ("GET /webhdfs/v1/d/f?op=OPEN&offset=-1", 400, "IllegalArgument"),
        ("PUT /webhdfs/v1/g?op=CREATE&data=true&replication=0", 400, "IllegalArgument"),
        ("GET /webhdfs/v1/d?op=DELETE", 400, "UnsupportedOperation"),
        ("GET /webhdfs/v1/none?op=LISTSTATUS", 404, "FileNotFound"),
        ("GET /webhdfs/v1/d?op=OPEN", 404, "FileNotFound"),
        ("GET /webhdfs/v1/d/f?op=OPEN&offset=9", 403, "IO"),
        ("PUT /webhdfs/v1/d/f/g?op=MKDIRS", 403, "ParentNotDirectory"),
        ("DELETE /webhdfs/v1/d?op=DELETE", 403, "PathIsNotEmptyDirectory"),
    ],
)
def test_a_wrong_request_gets_hadoops_error(dfs, ask, request_line, status, exception):
    dfs.write_bytes("/d/f", b"f")
    got, body = ask(*request_line.split())
    assert (got, body["RemoteException"]["exception"]) == (status, f"{exception}Exception")
    assert dfs.read_bytes("/d/f") == b"f"


def test_nothing_is_served_without_the_token(ask):
    assert ask("GET", "/webhdfs/v1/?op=LISTSTATUS&user.name=root", "wrong")[0] == 401
    assert ask("POST", "/rpc", "")[0] == 401


def test_an_upload_that_breaks_off_leaves_nothing(racked, dfs):
    connection = http.client.HTTPConnection(urlsplit(racked.webhdfs_url).netloc)
    target = f"/webhdfs/v1/f?op=CREATE&data=true&delegation={racked.token}"
    connection.request("PUT", target, CONTENT, {"Content-Length": len(CONTENT) + 1})
    wait_until(lambda: replica_files(racked.address))
    connection.close()
    wait_until(lambda: not replica_files(racked.address))
    assert dfs.ls("/") == []
