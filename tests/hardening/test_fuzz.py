"""Our parsers answer any input with the truth or with their own error. SOAK=1 tries far more."""

import contextlib
import json
import os
import warnings

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from minicluster.api.errors import Refused
from minicluster.faults import Fault, InvalidFault, parse_fault, read_faults
from minicluster.hadoop import streaming
from minicluster.journal.file import JournalWriter, UnreadableJournal, read_journal
from shuffle_handler.blocks import Damaged
from shuffle_handler.files import BlockWriter
from shuffle_handler.index import Index
from shuffle_handler.protocol import Request

fuzz = settings(
    max_examples=1500 if os.environ.get("SOAK") else 60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# Each replaces a stretch of a file: so bytes are changed, inserted and cut out.
edits = st.lists(
    st.tuples(st.integers(0, 2**16), st.integers(0, 9), st.binary(max_size=9)),
    min_size=1,
    max_size=3,
)


def edited(data, changes):
    for position, length, new in changes:
        position %= len(data) + 1
        data = data[:position] + new + data[position + length :]
    return data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@fuzz
@given(
    st.lists(st.lists(st.binary(max_size=20) | st.just(b"ab" * 400), max_size=3), min_size=1),
    st.sampled_from([None, "lz4"]),
    edits,
)
def test_a_data_file_gives_only_the_blocks_that_were_written(folder, written, codec, changes):
    (path := folder / "blocks").unlink(missing_ok=True)
    writer = BlockWriter(str(path), len(written), codec)
    for partition, buffers in enumerate(written):
        writer.add([(partition, buffers, 1)])
    file = writer.finish()
    path.write_bytes(edited(path.read_bytes(), changes))
    read = []
    try:
        for block in file.blocks():
            read.append(list(map(bytes, block[0])))
    except Damaged:
        assert read == written[: len(read)] != written
    else:
        assert read == written


@fuzz
@given(st.lists(st.integers(0, 2**40), min_size=1), st.lists(st.binary(max_size=5)), edits)
def test_an_index_is_read_as_written_or_not_at_all(offsets, fences, changes):
    data = Index(7, sorted(offsets), range(len(fences)), fences).to_bytes()
    if (changed := edited(data, changes)) == data:
        assert Index.from_bytes(changed).to_bytes() == data
    else:
        with pytest.raises(Damaged):
            Index.from_bytes(changed)


@fuzz
@given(st.lists(st.binary(max_size=20), max_size=8), edits)
def test_a_journal_gives_only_its_own_records_and_counts_the_rest(folder, records, changes):
    (path := folder / "journal-1").unlink(missing_ok=True)
    with contextlib.closing(JournalWriter(str(folder), 1)) as writer:
        writer.append(records)
    path.write_bytes(data := edited(path.read_bytes(), changes))
    with contextlib.suppress(UnreadableJournal):
        journal = read_journal(str(folder))
        remaining = iter(records)
        # Not always the first: an edit may cut out exactly one short record.
        assert all(record in remaining for record in journal.records)
        unread = len(data) - sum(8 + len(record) for record in journal.records)
        assert unread - journal.torn_bytes in (0, len(b"minicluster journal\n") + 4)


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("0123456789_./af\n", max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)
output_ids = st.builds(edited, st.just(b"1_2_3_4_5"), edits).map(lambda id: id.decode("latin-1"))
requests = st.fixed_dictionaries(
    {
        "outputs": st.lists(st.just("1_2_3_4_5") | output_ids, max_size=2) | json_values,
        "partitions": st.just([0, 1]) | st.lists(json_values, min_size=2, max_size=2),
        "keys": st.none() | st.lists(json_values, min_size=2, max_size=2) | json_values,
    }
)


@fuzz
@given(requests | json_values)
def test_a_shuffle_request_names_only_outputs_or_is_refused(fields):
    try:
        request = Request.from_json(json.dumps(fields).encode())
    except ValueError:
        return
    assert all(set(output) <= set("0123456789_") for output in request.outputs)
    assert Request.from_json(request.to_json()) == request


literals = st.sampled_from(
    [
        *("'v'", "0", "1", "-1", "0.5", "1e999", "True", "None", "'end'", "('v', 1)", "['v', 0]"),
        *("'\\ud800'", "b'v'", "1j", "{[]}", "{}", "...", "*()", "**{}", "9" * 400, "x", "-'a'"),
    ]
)
arguments = st.tuples(st.sampled_from(["", "", "", "after=", "at=", "optional="]), literals)
fault_lines = st.builds(
    lambda kind, given: f"{kind}({', '.join(map(''.join, given))})".encode(),
    st.sampled_from([kind.__name__ for kind in Fault.__subclasses__()]),
    st.lists(arguments, max_size=4),
)


@fuzz
@given(fault_lines | st.builds(edited, fault_lines, edits))
@example(b"KillAM(" + b"-" * 10_000 + b"1)")
@example(b"a." * 1500 + b"KillAM()")
@example(b"a." * 100_000 + b"KillAM()")
@example(b"PauseNode('node-0', 1e999)")
@example(b"SlowAttempt('v', 0, " + b"9" * 400 + b")")
def test_a_file_of_faults_is_understood_or_refused(folder, text):
    (folder / "faults").write_bytes(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            faults = read_faults(folder / "faults")
    except InvalidFault:
        return
    for fault in faults:
        assert parse_fault(repr(fault)) == fault
        assert float(getattr(fault, "seconds", 0)) >= 0


# No piece holds a colon or a slash, so that no path is a URL or leaves the test's folder.
_PIECES = [*"01-,#={}[]*?'\"\\ \t\n%$²é", "\udce9", "in", "a", "-k", "2.3", "nr", "9" * 5000, "%00"]
texts = st.lists(st.sampled_from(_PIECES), max_size=4).map("".join)
_OPTIONS = "input mapper reducer combiner numReduceTasks file files archives cmdenv conf io D"
_PROPERTIES = [
    *("mapreduce.job.name", "mapreduce.job.maps", "mapreduce.map.env", "mapreduce.map.memory.mb"),
    *(
        "mapreduce.task.timeout",
        "stream.num.map.output.key.fields",
        "map.output.key.field.separator",
    ),
    *("mapred.text.key.comparator.options", "mapred.text.key.partitioner.options"),
    *("stream.map.output.field.separator", "num.key.fields.for.partition", "mapred.min.split.size"),
]
options = st.tuples(st.sampled_from([f"-{name}" for name in _OPTIONS.split()]), texts) | st.builds(
    lambda name, value: ("-D", f"{name}={value}"), st.sampled_from(_PROPERTIES), texts
)
_JOB = [
    *("-D", "fs.defaultFS=file:///", "-input", "in", "-output", "out"),
    *("-partitioner", "KeyFieldBasedPartitioner"),
    *("-D", "mapred.output.key.comparator.class=KeyFieldBasedComparator"),
]


@fuzz
@given(st.lists(options, min_size=1, max_size=2))
@example([("-D", "mapred.text.key.comparator.options=-k" + "9" * 5000)])
@example([("-D", "mapred.text.key.partitioner.options=-k" + "9" * 20)])
@example([("-files", "%00")])
@example([("-files", "in#%00")])
@example([("-file", "9" * 5000)])
@example([("-files", "in#" + "9" * 5000)])
@example([("-mapper", "'")])
@example([("-mapper", "9" * 5000)])
def test_streaming_options_give_a_dag_or_a_refusal(folder, given):
    (folder / "in").write_text("a\n")
    with (
        contextlib.chdir(folder),
        contextlib.suppress(Refused, OSError),  # The command has a message for both.
        warnings.catch_warnings(action="ignore"),
    ):
        dag = streaming.build(*_JOB, *(word for option in given for word in option))
        assert "map" in dag.vertices


@pytest.mark.parametrize("encoding", ["no-such", "shift_jis"])
def test_a_configuration_in_an_unreadable_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "conf.xml").write_text(f'<?xml version="1.0" encoding="{encoding}"?><a/>')
    with pytest.raises(Refused, match="Cannot read -conf"):
        streaming.build("-conf", str(tmp_path / "conf.xml"))
