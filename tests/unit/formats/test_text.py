import bz2
import gzip
import io
import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.connectors import SinkRun, SourceRun

from minicluster.api.errors import FatalError, InvalidDAG
from minicluster.api.sinks import TextSink
from minicluster.api.sources import TextSource
from minicluster.fs import text


def sizes(split, batch=2**20):
    return {"minicluster.source.split-size": split, "minicluster.source.batch-size": batch}


def lines_by_batches(run):
    return [row["line"] for row in run.batch_rows()]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    content=st.lists(
        st.sampled_from(["\n", "\r\n", "\r", "a", "é", "😀", "\f", "\u2028", "b" * 30])
    ),
    encoding=st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"]),
    split_bytes=st.integers(1, 40),
    batch_bytes=st.integers(1, 40),
    tasks=st.none() | st.integers(1, 9),
)
def test_no_line_is_lost_or_doubled_at_a_split_boundary(
    examples_dir, content, encoding, split_bytes, batch_bytes, tasks
):
    file = examples_dir / "lines"
    file.write_bytes("".join(content).encode(encoding))
    expected = [line.removesuffix("\n") for line in io.StringIO("".join(content), newline=None)]
    run = SourceRun(
        TextSource(file, encoding=encoding), tasks, conf=sizes(split_bytes, batch_bytes)
    )
    assert run.rows() == expected
    assert lines_by_batches(run) == expected
    assert run.counters["INPUT_RECORDS_PROCESSED"] == 2 * len(expected)


@pytest.mark.parametrize("length", range(8189, 8196))
def test_a_crlf_across_two_reads_is_one_line_end(tmp_path, length):
    (tmp_path / "f").write_bytes(b"x" * length + b"\r\ny\r\n")
    with open(tmp_path / "f", "rb") as file:
        assert text.line_start(file, 1) == length + 2


def test_small_files_share_a_batch(tmp_path):
    for n in range(500):
        (tmp_path / f"{n:04d}").write_text(f"line {n}")
    (batch,) = SourceRun(TextSource(tmp_path)).open().batches()
    assert batch["line"].to_pylist() == [f"line {n}" for n in range(500)]


def test_a_large_file_comes_in_bounded_batches_with_signs_of_life(tmp_path):
    (tmp_path / "f").write_text("0123456789\n" * 100_000)
    run = SourceRun(TextSource(tmp_path), conf=sizes(2**30, 50_000))
    batches = list(run.open().batches())
    assert max(batch.nbytes for batch in batches) < 150_000
    assert run.heartbeats >= len(batches) > 10


def test_a_task_with_no_lines_gets_the_schema(tmp_path):
    (tmp_path / "f").touch()
    assert SourceRun(TextSource(tmp_path)).open().table().schema.names == ["line"]


@pytest.mark.parametrize("read", [SourceRun.rows, SourceRun.batch_rows])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_bad_bytes_name_the_file_and_line(tmp_path, read, encoding):
    (tmp_path / "f").write_bytes(b"good\r\n" * 700 + b"caf\x81\n" + b"good\n" * 10)
    run = SourceRun(TextSource(tmp_path, encoding=encoding), conf=sizes(1000, 100))
    with pytest.raises(FatalError, match=rf"{tmp_path}/f, line 701: .*{encoding}.*encoding="):
        read(run)


def test_a_single_byte_encoding_is_split_too(tmp_path):
    (tmp_path / "f").write_bytes("café\n".encode("latin-1") * 20)
    run = SourceRun(TextSource(tmp_path, encoding="latin-1"), 4)
    assert len(run.splits) == 4
    assert run.rows() == ["café"] * 20


def test_an_unknown_encoding_is_refused():
    with pytest.raises(InvalidDAG, match="not a text encoding"):
        TextSource("f", encoding="hex")


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_RECORD_BYTES", 2**20)
    (tmp_path / "f").write_bytes(b"x" * 2**21)
    with pytest.raises(FatalError, match="longer than the limit of 1 MiB"):
        SourceRun(TextSource(tmp_path)).rows()


def test_a_file_that_shrank_is_an_error(tmp_path):
    (tmp_path / "f").write_text("line\n" * 10)
    run = SourceRun(TextSource(tmp_path))
    os.truncate(tmp_path / "f", 10)
    with pytest.raises(OSError, match="became shorter"):
        run.rows()


COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_compressed_files_are_read_whole_with_all_their_members(tmp_path, extension):
    compress = COMPRESSORS[extension]
    (tmp_path / f"f{extension}").write_bytes(compress(b"\xef\xbb\xbfa\r\nb") + compress(b"c\nd"))
    run = SourceRun(TextSource(tmp_path), 3)
    assert run.rows() == lines_by_batches(run) == ["a", "bc", "d"]


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_truncated_archive_is_an_error(tmp_path, extension):
    (tmp_path / f"f{extension}").write_bytes(COMPRESSORS[extension](b"line\n" * 1000)[:-6])
    with pytest.raises(OSError, match=f"Cannot read {tmp_path}/f"):
        SourceRun(TextSource(tmp_path)).rows()


@pytest.mark.parametrize("compression", ["gzip", "bz2", "zstd"])
def test_compressed_output_reads_back(tmp_path, staging, compression):
    run = SinkRun(TextSink(tmp_path / "out", compression=compression), staging)
    run.task(lambda out: out.write("é", 1)).task(lambda out: None).commit()
    assert (tmp_path / "out" / f"part-00000{text.EXTENSIONS[compression]}").exists()
    assert SourceRun(TextSource(tmp_path / "out")).rows() == ["é\t1"]


def test_text_joins_columns_with_tab_and_leaves_out_none(tmp_path, staging):
    def write(out):
        out.write("é", 1)
        out.write("key")
        out.write_batch(pa.table({"a": ["x", None], "b": [1.0, None]}))
        out.write(None, b"\xffraw")
        out.write_row({"a": (1, 2), "b": None, "c": True})

    run = SinkRun(TextSink(tmp_path / "out"), staging).task(write)
    run.commit()
    expected = b"\xc3\xa9\t1\nkey\nx\t1.0\n\n\xffraw\n(1, 2)\tTrue\n"
    assert (tmp_path / "out/part-00000").read_bytes() == expected
    assert run.counters == {"OUTPUT_RECORDS": 6, "OUTPUT_BYTES": len(expected)}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(data=st.data())
def test_batches_give_the_same_text_as_rows(tmp_path_factory, tables, data):
    table, folder = data.draw(tables), tmp_path_factory.mktemp("same")
    run = SinkRun(TextSink(folder / "out"), folder)
    run.task(lambda out: out.write_batch(table))
    run.task(lambda out: [out.write_row(row) for row in table.to_pylist()]).commit()
    assert (folder / "out/part-00000").read_bytes() == (folder / "out/part-00001").read_bytes()


def test_floats_in_a_batch_are_spelled_as_python_does(tmp_path, staging):
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**64, 20_000, np.uint64).view(np.float64)
    any_size = random.random(20_000) * 10.0 ** random.integers(-6, 19, 20_000)
    edges = [1e-4, np.nextafter(1e-4, 0), 1e16, np.nextafter(1e16, 0), -0.0, np.inf]
    floats = np.concatenate([any_bits, any_size, any_size.round(2), edges])
    run = SinkRun(TextSink(tmp_path / "out"), staging)
    run.task(lambda out: out.write_batch(pa.table({"x": floats}))).commit()
    assert (tmp_path / "out/part-00000").read_text().split() == list(map(str, floats.tolist()))


def test_nanoseconds_are_written_only_where_there_are_some(tmp_path, staging):
    times = pa.table({"t": pa.array([0, 1000, 1001], pa.timestamp("ns"))})
    SinkRun(TextSink(tmp_path / "out"), staging).task(lambda out: out.write_batch(times)).commit()
    seconds = [line[17:] for line in (tmp_path / "out/part-00000").read_text().splitlines()]
    assert seconds == ["00", "00.000001", "00.000001001"]


def test_with_no_encoding_lines_are_the_bytes_of_the_file(tmp_path):
    content = b"caf\xe9\r\n\n\xff\x00\x85\x0c\rlast"
    (tmp_path / "in").write_bytes(content)
    run = SourceRun(TextSource(tmp_path / "in", encoding=None), conf=sizes(4))
    assert run.rows() == lines_by_batches(run) == [b"caf\xe9", b"", b"\xff\x00\x85\x0c", b"last"]
    run.counted.clear()
    port = run.open()
    assert b"".join(block for split in port.splits for block in port.blocks(split)) == content
    assert list(run.counted.values()) == [4]


def test_empty_parts_can_be_left_out(tmp_path):
    run = SinkRun(TextSink(tmp_path / "out", empty_parts=False), str(tmp_path))
    run.task(lambda out: None).task(lambda out: out.write("")).commit()
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00001"]
