"""Sources and sinks on a real cluster."""

import dataclasses
import os
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import minicluster as mc


def one_vertex(processor, source, sink, tasks=None, **options):
    dag = mc.DAG("formats")
    dag.vertex("v", processor, tasks, sources={"in": source}, sinks={"out": sink}, **options)
    return dag


def copy_items(ctx):
    for item in ctx.input():
        ctx.output().write(item)


def copy_rows(ctx):
    for row in ctx.input():
        ctx.output().write_row(row)


def copy_batches(ctx):
    for batch in ctx.input().batches():
        ctx.output().write_batch(batch)


def test_text_is_divided_among_the_tasks_and_counted(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = "".join(f"línea {n:04d}\n" for n in range(1000))
    (tmp_path / "in.txt").write_text(content, encoding="utf-8")
    result = client.run(one_vertex(copy_items, mc.TextSource("in.txt"), mc.TextSink("a/out"), 4))
    assert sorted(os.listdir(tmp_path)) == ["a", "in.txt"]
    success, *parts = sorted((tmp_path / "a/out").iterdir())
    assert [success.name, parts[-1].name] == ["_SUCCESS", "part-00003"]
    texts = [part.read_text(encoding="utf-8") for part in parts]
    assert "".join(texts) == content
    assert [text.count("\n") for text in texts] == [250] * 4
    counters = result.counters["TaskCounter"]
    assert counters["INPUT_RECORDS_PROCESSED"] == counters["OUTPUT_RECORDS"] == 1000


@pytest.mark.parametrize("copy", [copy_rows, copy_batches])
def test_a_table_survives_a_trip_through_every_format(client, tmp_path, copy):
    table = pa.table({"id": range(300), "zip": ["007", 'a,"b"\nc', ""] * 100})
    pq.write_table(table, tmp_path / "in", row_group_size=50)
    csv, jsonl, parquet = tmp_path / "csv", tmp_path / "jsonl", tmp_path / "parquet"
    for source, sink, tasks in [
        (mc.ParquetSource(tmp_path / "in"), mc.CsvSink(csv), 2),
        (mc.CsvSource(csv, schema={"id": int}), mc.JsonLinesSink(jsonl, compression="gzip"), 5),
        (mc.JsonLinesSource(jsonl), mc.ParquetSink(parquet), 7),
    ]:
        client.run(one_vertex(copy, source, sink, tasks))
    assert pq.read_table(parquet) == table


def test_the_master_gives_parts_one_schema(client, tmp_path):
    rows = mc.ListSource([{"a": None}, {"a": 1.5, "b": "x"}])
    client.run(one_vertex(copy_rows, rows, mc.ParquetSink(tmp_path / "out"), 2))
    first, second = map(pq.read_schema, sorted(tmp_path.glob("out/part-*")))
    assert first == second == pa.schema({"a": "double", "b": "string"})


@pytest.mark.parametrize("count", [3, 30_000])
def test_a_jobs_own_objects_go_out_in_a_list_and_come_back(client, count):
    @dataclasses.dataclass
    class Point:
        x: int

    points = [Point(x) for x in range(count)]
    result = client.run(one_vertex(copy_items, mc.ListSource(points), mc.CollectSink(), 4))
    client.close()
    assert result.collected("out") == [(point, None) for point in points]


def test_an_item_that_cannot_be_pickled_is_refused_at_submit(client):
    with pytest.raises(mc.InvalidDAG, match="lock"):
        client.submit(one_vertex(copy_items, mc.ListSource([threading.Lock()]), mc.CollectSink()))


def test_a_retried_task_publishes_only_its_last_attempt(client, tmp_path):
    def flaky(ctx):
        ctx.output().write_all((ctx.attempt, n) for n in range(10_000))
        if ctx.attempt == 0:
            os._exit(1)

    client.run(one_vertex(flaky, mc.ListSource([0]), mc.TextSink(tmp_path / "out")))
    assert (tmp_path / "out/part-00000").read_text() == "".join(f"1\t{n}\n" for n in range(10_000))
    assert os.listdir(tmp_path) == ["out"]


def test_bad_data_fails_once_and_leaves_the_old_output(client, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n3\n")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/part-00000").write_text("old\n")
    sink = mc.TextSink(tmp_path / "out", overwrite=True)
    with pytest.raises(mc.DAGFailed, match=r"in\.csv, line 3") as failure:
        client.run(one_vertex(copy_rows, mc.CsvSource(tmp_path / "in.csv"), sink))
    assert len(failure.value.result.attempts("v")) == 1
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out"]
    assert (tmp_path / "out/part-00000").read_text() == "old\n"


def test_a_folder_can_be_rewritten_in_place(client, tmp_path):
    def shout(ctx):
        ctx.output().write_all((line.upper(), None) for line in ctx.input())

    out = tmp_path / "out"
    client.run(one_vertex(copy_items, mc.ListSource(["a", "b"]), mc.TextSink(out), 2))
    client.run(one_vertex(shout, mc.TextSource(out), mc.TextSink(out, overwrite=True), 1))
    assert {path.name: path.read_text() for path in out.iterdir()} == {
        "_SUCCESS": "",
        "part-00000": "A\nB\n",
    }


def test_a_folder_with_no_files_gives_an_output_with_no_parts(client, tmp_path):
    (tmp_path / "in").mkdir()
    client.run(
        one_vertex(copy_items, mc.TextSource(tmp_path / "in"), mc.TextSink(tmp_path / "out"))
    )
    assert os.listdir(tmp_path / "out") == ["_SUCCESS"]
