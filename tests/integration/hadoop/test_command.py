"""`hadoop fs`, `hadoop jar` and `hadoop-home`, as scripts call them."""

import gzip
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from support.jobs import wait_until

JAR = "jar", "/opt/hadoop/hadoop-streaming-3.3.6.jar"


def test_files_go_up_and_come_back_unchanged(hadoop):
    os.makedirs("tree/sub")
    Path("tree/a b").write_bytes(b"\xff\r\n")
    Path("tree/sub/z.gz").write_bytes(packed := gzip.compress(b"zipped"))
    hadoop("fs", "-put", "tree")
    hadoop("fs", "-put", "-", "tree/c", stdin=b"piped")
    hadoop("fs", "-cp", "tree", "copy")
    hadoop("fs", "-mv", "copy/{c,a*}", "copy/sub")
    assert hadoop("fs", "-text", "copy/sub/*") == "\udcff\r\npipedzipped"
    hadoop("fs", "-get", "copy/sub", "back")
    assert [path.read_bytes() for path in sorted(Path("back").iterdir())] == [
        b"\xff\r\n",
        b"piped",
        packed,
    ]
    hadoop("fs", "-getmerge", "-nl", "tree", "merged")
    assert Path("merged").read_bytes() == b"\xff\r\n\npiped\n"
    sizes = [line.split()[::2] for line in hadoop("fs", "-du", "copy", "tree/c").splitlines()]
    assert sizes == [[str(8 + len(packed)), "copy/sub"], ["5", "tree/c"]]


def test_a_put_takes_its_block_size_and_replication_from_properties(hadoop, cluster):
    Path("file").write_bytes(bytes(2500))
    assert not hadoop("fs", "-D", "dfs.blocksize=1k", "-Ddfs.replication=1", "-put", "file")
    blocks = cluster.dfs.blocks(f"/user/{os.environ['HADOOP_USER_NAME']}/file")
    assert [(block.length, len(block.nodes)) for block in blocks] == [(1024, 1)] * 2 + [(452, 1)]


def test_a_listing_spells_paths_as_they_were_asked_for(hadoop):
    home = f"/user/{os.environ['HADOOP_USER_NAME']}"
    hadoop("fs", "-mkdir", "-p", "d/e")
    hadoop("fs", "-touchz", f"hdfs://localhost:9000{home}/d/e/f")
    header, folder = hadoop("fs", "-ls", "d").splitlines()
    assert header == "Found 1 items"
    assert re.fullmatch(r"drwxr-xr-x +- \w+ supergroup +0 \d{4}-\d\d-\d\d \d\d:\d\d d/e", folder)
    listed = hadoop("fs", "-ls", "-C", "-R", f"hdfs://{home}/d", f"{home}/d/e", "file:///dev/null")
    expected = [f"hdfs://{home}/d/e", f"hdfs://{home}/d/e/f", f"{home}/d/e/f", "file:///dev/null"]
    assert listed.splitlines() == expected


def test_nothing_is_replaced_or_removed_unless_asked(hadoop):
    Path("old").write_text("old")
    Path("new").write_text("new")
    hadoop("fs", "-mkdir", "d")
    hadoop("fs", "-put", "old", "new", "d")
    for words, complaint in [
        (("-put", "new", "d/old"), "File exists"),
        (("-mv", "d/new", "d/old"), "File exists"),
        (("-get", "d/new", "old"), "File exists"),
        (("-touchz", "d/old"), "Not a zero-length file"),
        (("-rm", "d"), "Is a directory"),
        (("-rmdir", "d"), "not empty"),
        (("-cp", "d", "d"), "into itself"),
    ]:
        assert complaint in hadoop("fs", *words, code=1)
    assert hadoop("fs", "-cat", "d/old") == Path("old").read_text() == "old"
    assert hadoop("fs", "-rm", "-r", "-f", "-skipTrash", "d", "missing") == "Deleted d\n"
    assert hadoop("fs", "-test", "-e", "d", code=1) == ""
    assert hadoop("fs", "-ls", "d", code=1) == "ls: `d': No such file or directory\n"
    assert "Illegal option -p" in hadoop("fs", "-put", "-p", "old", "x", code=255)


def test_a_job_on_the_cluster_file_system_logs_as_hadoop_does(hadoop):
    hadoop("fs", "-put", "-", "in", stdin=b"b\t1\na\t2\n")
    hadoop("fs", "-put", "-", "script", stdin=b"echo reporter:counter:G,n,1 >&2; cat\n")
    job = *JAR, "-cacheFile", "script#run", "-input", "in", "-output", "out", "-reducer", "run"
    log = hadoop(*job)
    for line in [
        r"Submitted application application_\d+_\d{4}",
        r"Running job: job_\d+_\d{4}",
        " map 100% reduce 100%",
        r"Counters: \d+",
        "Output directory: out",
    ]:
        assert re.search(rf"^[-\d]+ [\d:,]+ INFO [\w.]+: {line}$", log, re.MULTILINE), log
    assert "\t\tMap input records=2\n" in log
    assert "\tG\n\t\tn=1\n" in log
    assert hadoop("fs", "-cat", "out/*") == "a\t2\nb\t1\n"
    assert "already exists" in hadoop(*job, code=4)


def test_each_kind_of_failure_has_hadoops_exit_code(hadoop):
    Path("in").write_text("a\n")
    job = *JAR, "-fs", "local", "-input", "in", "-output", "out"
    log = hadoop(*job, "-mapper", "sh -c 'echo my own error >&2; exit 7'", code=1)
    assert re.search(r"Task Id : attempt_\d+_\d{4}_m_000000_3, Status : FAILED\n.*exit code 7", log)
    assert "stderr:\nmy own error\nInput split: " in log
    assert "nowhere" in hadoop(*job, "-files", "nowhere", code=2)
    assert "-libjars" in hadoop(*job, "-libjars", "x.jar", code=3)
    assert "wordcount.jar" in hadoop("jar", "wordcount.jar", "in", "out", code=3)
    assert "write file://" in hadoop(*JAR, "-input", "in", "-output", "out", code=5)
    assert "Required argument: -output" in hadoop(*JAR, "-input", "in", code=1)
    assert os.listdir() == ["in"]


def test_an_interrupt_kills_the_job(cluster):
    Path("in").touch()
    job = *JAR, "-fs", "local", "-input", "in", "-output", "out"
    mapper = f"sh -c 'touch {os.getcwd()}/started; sleep 600'"
    with subprocess.Popen([cluster.hadoop_home / "bin/hadoop", *job, "-mapper", mapper]) as process:
        wait_until(Path("started").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 6
    assert sorted(os.listdir()) == ["in", "started"]


def test_with_no_cluster_only_a_job_on_local_files_gets_a_temporary_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "my state"))
    home = subprocess.check_output([sys.executable, "-m", "minicluster", "hadoop-home"], text=True)
    monkeypatch.delenv("MINICLUSTER_HOME")
    [jar] = Path(home.strip()).rglob("hadoop-streaming*.jar")
    Path("in").write_text("a\t1\n")
    job = [f"{home.strip()}/bin/hadoop", "jar", jar, "-input", f"file://{tmp_path}/in", "-output"]
    subprocess.run([*job, f"file://{tmp_path}/out"], check=True)
    assert Path("out/part-00000").read_text() == "a\t1\n"
    refused = subprocess.run([*job, "out"], capture_output=True, text=True)
    assert (refused.returncode, "minicluster start" in refused.stderr) == (5, True)
