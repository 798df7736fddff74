import csv
import datetime
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.connectors import SinkRun, SourceRun

from minicluster.api.errors import FatalError
from minicluster.api.sinks import CsvSink
from minicluster.api.sources import CsvSource

PEOPLE = [{"id": "007", "name": "Zoë"}, {"id": "8", "name": "NA"}]


def read(folder, content, tasks=None, conf=None, **options):
    (folder / "f.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return SourceRun(CsvSource(folder / "f.csv", **options), tasks, conf=conf).rows()


_QUOTED = st.text(st.sampled_from('a,"\n\r'), max_size=6).map(
    lambda s: '"' + s.replace('"', '""') + '"'
)
_FIELD = _QUOTED | st.sampled_from(["a", "é", '5" disk', 'x""', '"a"b"'])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    rows=st.lists(st.tuples(_FIELD, _FIELD), max_size=12),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    last=st.booleans(),
    bom=st.sampled_from(["", "\ufeff"]),
    split_bytes=st.integers(1, 40),
    batch_bytes=st.integers(1, 40),
)
def test_splitting_never_misreads_quotes(
    examples_dir, rows, ending, last, bom, split_bytes, batch_bytes
):
    content = ending.join(['"x\ny",z', *map(",".join, rows)]) + ending * last
    conf = {
        "minicluster.source.split-size": split_bytes,
        "minicluster.source.batch-size": batch_bytes,
    }
    expected = list(csv.DictReader(io.StringIO(content, newline="")))
    assert read(examples_dir, bom + content, conf=conf) == expected


def test_a_file_with_quoted_newlines_is_still_shared_among_tasks(tmp_path):
    (tmp_path / "f").write_text("a,b\n" + '1,"x\n2,y"\n' * 400)
    run = SourceRun(CsvSource(tmp_path), 4)
    assert [round(run.open([split]).table().num_rows, -1) for split in run.splits] == [100] * 4


@pytest.mark.parametrize("tasks", [1, 30])
@pytest.mark.parametrize(
    "content",
    [
        "id,name\n007,Zoë\n8,NA",
        "\ufeffid,name\r\n007,Zoë\r\n8,NA\r\n",
        "id;name\n007;Zoë\n8;NA\n",
        "id\tname\n007\tZoë\n8\tNA\n",
        'id, name\n007, "Zoë"\n8, NA\n',
        "id ,name \n007,Zoë\n8,NA\n",
        "sep=:\nid:name\n007:Zoë\n8:NA\n",
        '"id","name"\n"007","Zoë"\n"8","NA"\n',
        "id,name,\n007,Zoë,\n8,NA,\n",
        "id;name;;\n007;Zoë;;\n;;;\n8;NA;;\n",
        "\n,\nid,name\n\n007,Zoë\n,\n  \n8,NA\n,\n\n",
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content, tasks):
    assert read(tmp_path, content, tasks) == PEOPLE


TITLED = [
    ("Staff\nid;name\n007;Zoë\n8;NA\n", 1),
    ("Staff,\n,\nid,name\n007,Zoë\n8,NA\n", 2),
    ("\r\nStaff\r\nAs of May\r\n\r\nid\tname\r\n007\tZoë\r\n8\tNA\r\n", 4),
    ('sep=;\n"Staff; all"\nid;name\n007;Zoë\n8;NA\n', 1),
]


@pytest.mark.parametrize("tasks", [1, 30])
@pytest.mark.parametrize(("content", "lines"), TITLED)
def test_a_title_is_skipped_once_the_job_says_where_the_header_is(tmp_path, content, lines, tasks):
    with pytest.raises(FatalError, match=rf"a title above the header.*skip_lines={lines}\."):
        read(tmp_path, content, tasks)
    assert read(tmp_path, content, tasks, skip_lines=lines) == PEOPLE
    assert read(tmp_path, content, tasks, schema={"name": str}) == PEOPLE


@pytest.mark.parametrize("schema", [{"id": str}, {"id": str, "name": str}])
def test_a_header_cell_of_two_lines_is_no_title(tmp_path, schema):
    rows = read(tmp_path, '"Price\nin EUR",id,name\n5,7,x\n', schema=schema)
    assert rows == [{"Price\nin EUR": "5", "id": "7", "name": "x"}]


def test_a_value_that_equals_a_missing_column_does_not_make_its_row_the_header(tmp_path):
    with pytest.raises(FatalError, match="total"):
        read(tmp_path, "item,sum\na,1\nTotal,1\nb,2\n", schema={"total": str})


def test_more_lines_can_be_skipped_than_one_block_holds(tmp_path):
    content = ("x" * 999 + "\n") * 200 + "id,name\n007,Zoë\n8,NA\n"
    assert read(tmp_path, content, 5, skip_lines=200) == PEOPLE


def test_one_column_whose_values_all_hold_a_delimiter_is_read_once_it_is_named(tmp_path):
    rows = read(tmp_path, "tags\na|b\nc|d\n", schema={"tags": str})
    assert rows == [{"tags": "a|b"}, {"tags": "c|d"}]


def test_a_header_in_another_case_takes_the_schemas_spelling(tmp_path):
    assert read(tmp_path, "ID,Name\n7,x\n", schema={"id": int}) == [{"id": 7, "Name": "x"}]
    assert read(tmp_path, "ID,id\n7,8\n", schema={"id": int}) == [{"ID": "7", "id": 8}]


def test_other_encodings_and_compression(tmp_path):
    (tmp_path / "à b.csv.gz").write_bytes(gzip.compress("id,name\n007,Zoë\n8,NA".encode("utf-16")))
    assert SourceRun(CsvSource(tmp_path, encoding="utf-16"), 2).rows() == PEOPLE


@pytest.mark.parametrize("content", ["", "\n\n", "a,b", "a,b\n"])
def test_a_file_with_no_rows_gives_none(tmp_path, content):
    assert read(tmp_path, content, 2) == []


def test_rows_of_spaces_or_other_delimiters_are_data(tmp_path):
    rows = read(tmp_path, ";,;\n,\n , \n", header=False, delimiter=",")
    assert rows == [{"f0": ";", "f1": ";"}, {"f0": " ", "f1": " "}]


def test_only_columns_in_the_schema_are_typed(tmp_path):
    rows = read(
        tmp_path, "a,b,c\n007,007,2020-01-02\n,,2020-01-03\n", schema={"b": int, "c": "date32"}
    )
    assert rows == [
        {"a": "007", "b": 7, "c": datetime.date(2020, 1, 2)},
        {"a": "", "b": None, "c": datetime.date(2020, 1, 3)},
    ]


def test_a_date_is_read_in_any_spelling_that_has_one_meaning(tmp_path):
    days = ["2024-01-02", "2024/1/2", "02.01.2024", "2 JAN 2024", '"January 2, 2024"', ""]
    content = "n,day\n" + "".join(f"1,{day}\n" for day in days)
    rows = read(tmp_path, content, schema={"day": datetime.date})
    assert [row["day"] for row in rows] == [datetime.date(2024, 1, 2)] * 5 + [None]


@pytest.mark.parametrize("day", ["01/02/2024", "2024/02/31", "45293"])
def test_an_unclear_date_names_its_line(tmp_path, day):
    with pytest.raises(FatalError, match=f"line 4: column 'day': '{day}' is no date"):
        read(tmp_path, f"n,day\n1,2024/1/2\n\n2,{day}\n", schema={"day": datetime.date})


def test_without_a_header_the_schema_names_columns_in_order(tmp_path):
    assert read(tmp_path, "1,1\n", header=False, schema={"n": int}) == [{"n": 1, "f1": "1"}]


def test_a_task_with_no_rows_gets_the_schema(tmp_path):
    (tmp_path / "f").write_text("a,b\n1,2\n")
    table = SourceRun(CsvSource(tmp_path, schema={"b": int})).open([]).table()
    assert table.schema == pa.schema({"a": "string", "b": "int64"})


@pytest.mark.parametrize("tasks", [1, 7])
@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"1,2,3", "Expected 2 columns, got 3"),
        (b"1", "Expected 2 columns, got 1"),
        (b"x,1.5", "column 'b'.*'1.5'"),
        (b"caf\xe9,1", "not valid utf-8"),
        (b'"open,1', "never closes"),
    ],
)
def test_a_bad_row_names_the_file_and_line(tmp_path, line, problem, tasks):
    content = b"a,b\n" + b'"x\ny",1\n\n' * 100 + line + b"\n" + b"z,1\n" * 50
    with pytest.raises(FatalError, match=f"f.csv, line 302: .*{problem}"):
        read(tmp_path, content, tasks, schema={"b": int})


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        ("a;b,c\n1;2,3\n", {}, "could be ',' or ';'"),
        ("1;2\n", {"header": False}, "could be ',' or ';'"),
        ("a,a\n1,2\n", {}, "more than one column 'a'"),
        ("a,b,\n1,2,3\n", {}, "column 3 has values"),
        ("Id,ID\n1,2\n", {"schema": {"id": int}}, "more than one column 'id'"),
        ("a,b\n1,2\n", {"schema": {"c": int}}, "the schema has 'c'"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, options, problem):
    with pytest.raises(FatalError, match=problem):
        read(tmp_path, content, 2, **options)


def test_only_what_must_be_is_quoted(tmp_path, staging):
    pairs = [("007", 1.0), ('a,"b"', None), ("", "x\ny"), (None, None)]
    SinkRun(CsvSink(tmp_path / "out"), staging).task(lambda out: out.write_all(pairs)).commit()
    expected = 'key,value\n007,1.0\n"a,""b""",\n"","x\ny"\n"",\n'
    assert (tmp_path / "out/part-00000.csv").read_text() == expected


@settings(derandomize=True, deadline=None, max_examples=100)
@given(data=st.data(), delimiter=st.sampled_from(",;\t"))
def test_rows_and_batches_read_back_as_their_text(tmp_path_factory, tables, data, delimiter):
    table = data.draw(tables.filter(lambda table: pa.binary() not in table.schema.types))
    folder, rows = tmp_path_factory.mktemp("csv"), table.to_pylist()
    run = SinkRun(CsvSink(folder / "out", delimiter=delimiter), folder)
    run.task(lambda out: out.write_batch(table))
    run.task(lambda out: [out.write_row(row) for row in rows]).commit()
    expected = [{name: "" if v is None else str(v) for name, v in row.items()} for row in rows]
    assert SourceRun(CsvSource(folder / "out"), 3).rows() == expected * 2


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_parts_share_their_columns(tmp_path, staging, compression):
    run = SinkRun(CsvSink(tmp_path / "out", compression=compression), staging)
    run.task(lambda out: out.write_row({"b": "007"})).task(lambda out: None)
    run.task(lambda out: out.write_row({"a": 1, "b": "x\ny"})).commit()
    contents = [pa.input_stream(str(part)).read() for part in sorted(tmp_path.glob("out/part*"))]
    assert contents == [b"b,a\n007,\n", b'b,a\n"x\ny",1\n']


def test_differing_columns_with_no_header_are_refused(tmp_path, staging):
    run = SinkRun(CsvSink(tmp_path / "out", header=False), staging)
    run.task(lambda out: out.write_row({"a": 1})).task(lambda out: out.write_row({"b": 2}))
    with pytest.raises(FatalError, match="schema="):
        run.commit()
