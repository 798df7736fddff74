import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.connectors import SinkRun, SourceRun

from minicluster.api.errors import FatalError
from minicluster.api.sinks import JsonLinesSink
from minicluster.api.sources import JsonLinesSource

READS = [SourceRun.rows, SourceRun.batch_rows]


def source(folder, content, tasks=None, batch_bytes=2**20, **options):
    (folder / "f.jsonl").write_text(content)
    conf = {"minicluster.source.batch-size": batch_bytes}
    return SourceRun(JsonLinesSource(folder, **options), tasks, conf=conf)


def test_rows_are_exactly_the_objects(tmp_path):
    objects = [{"a": 1}, {"a": 1.0, "b": [1, "x"]}, {}, {"a": 10**30}]
    assert repr(source(tmp_path, "\n".join(map(json.dumps, objects)), 3).rows()) == repr(objects)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("tasks", [1, 20])
def test_a_bom_crlf_spaces_and_empty_lines_change_nothing(tmp_path, read, tasks):
    content = '\ufeff{"a": "007"}\r\n\r\n  \r\n {"a": "é\u2028"} '
    assert read(source(tmp_path, content, tasks)) == [{"a": "007"}, {"a": "é\u2028"}]


def test_text_that_looks_like_a_date_stays_text_in_batches(tmp_path):
    row = {"a": "2020-01-02", "b": {"c": ["2020-01-02 03:04:05"]}}
    assert source(tmp_path, (json.dumps(row) + "\n") * 9, batch_bytes=100).batch_rows() == [row] * 9


def test_a_table_widens_over_the_whole_input(tmp_path):
    run = source(
        tmp_path, '{"a": 1, "b": null}\n{"a": 1.5, "b": "x"}\n{"c": true}\n', batch_bytes=1
    )
    assert run.open().table().to_pydict() == {
        "a": [1, 1.5, None],
        "b": [None, "x", None],
        "c": [None, None, True],
    }


def test_a_task_with_no_rows_gets_the_schema(tmp_path):
    table = source(tmp_path, '{"a": 1, "b": 2}', schema={"b": float}).open([]).table()
    assert table.schema == pa.schema({"b": "double", "a": "int64"})


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("line", ['{"a": 1', "[1]", "7", "null", '{"a": 1},'])
@pytest.mark.parametrize("before", [0, 50])
def test_a_line_that_is_no_object_is_named(tmp_path, read, line, before):
    with pytest.raises(FatalError, match=f"f.jsonl, line {before + 1}: .*one whole object"):
        read(source(tmp_path, '{"a": 1}\n' * before + line + '\n{"a": 1}\n', 3))


def test_batches_refuse_to_round_a_large_integer(tmp_path):
    content = '{"id": 1}\n{"id": 18446744073709551615}\n'
    with pytest.raises(FatalError, match=r"Column 'id'.*schema="):
        source(tmp_path, content).batch_rows()
    with pytest.raises(FatalError, match="Column 'a'"):
        source(tmp_path, '{"a": {"b": [0.5, 9007199254740993]}}').batch_rows()
    assert source(tmp_path, content, schema={"id": "uint64"}).batch_rows()[1] == {"id": 2**64 - 1}


def test_batches_take_the_infinities_that_python_writes(tmp_path):
    rows = [{"a": 1.5, "b": "2020-01-02"}, {"a": float("-inf"), "b": None}]
    assert source(tmp_path, "\n".join(map(json.dumps, rows))).batch_rows() == rows


def test_batches_refuse_a_column_of_mixed_types(tmp_path):
    with pytest.raises(FatalError, match="by rows"):
        source(tmp_path, '{"a": 1}\n{"a": "x"}\n').batch_rows()


def test_pairs_have_a_key_and_a_value(tmp_path, staging):
    SinkRun(JsonLinesSink(tmp_path / "out"), staging).task(lambda out: out.write("é", [1])).commit()
    assert (tmp_path / "out/part-00000.jsonl").read_bytes() == '{"key":"é","value":[1]}\n'.encode()


def test_a_value_with_no_json_form_is_refused(tmp_path, staging):
    with pytest.raises(TypeError, match="no form for the bytes"):
        SinkRun(JsonLinesSink(tmp_path / "out"), staging).task(lambda out: out.write(b"x"))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(data=st.data())
def test_batches_give_the_same_text_as_rows(tmp_path_factory, tables, data):
    table = data.draw(tables.filter(lambda table: pa.binary() not in table.schema.types))
    folder = tmp_path_factory.mktemp("same")
    run = SinkRun(JsonLinesSink(folder / "out"), folder)
    run.task(lambda out: out.write_batch(table))
    run.task(lambda out: [out.write_row(row) for row in table.to_pylist()]).commit()
    by_batch, by_rows = sorted(folder.glob("out/part-*"))
    assert by_batch.read_bytes() == by_rows.read_bytes()
