import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minicluster as mc
from minicluster import faults
from minicluster.faults import InvalidFault, KillAM, KillNode, read_faults

task = st.tuples(st.text(), st.integers(0, 1000))
place = st.text() | task
after = st.none() | st.tuples(st.text(), st.integers(1, 1000))
seconds = st.floats(0, 1e9) | st.integers(0, 100)
any_fault = st.one_of(
    st.builds(faults.CutLink, place, place, seconds, after, optional=st.booleans()),
    st.builds(faults.PauseNode, place, seconds, after),
    st.builds(faults.RestartRM, after),
    st.builds(faults.FailAttempt, st.text(), st.just(3), st.integers(1, 9), st.just("end")),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(any_fault, min_size=1, max_size=4))
def test_faults_are_read_back_from_their_reprs(tmp_path_factory, written):
    file = tmp_path_factory.mktemp("faults") / "faults"
    file.write_text("\n".join(map(repr, written)), encoding="utf-8")
    assert read_faults(file) == written


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffKillAM()\r\n\r\n  KillNode("node-1", after=("map", 2))  # why\r\n',
        '[\n  faults.KillAM(),\n  KillNode(node="node-1", after=["map", 2]),\n]',
        'KillAM(),\nKillNode("node-1",\n         ("map", 2)),',
    ],
)
def test_a_file_may_be_laid_out_as_people_type_it(tmp_path, text):
    (tmp_path / "faults").write_bytes(text.encode())
    assert read_faults(tmp_path / "faults") == [KillAM(), KillNode("node-1", ("map", 2))]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"KillAM()\nKilAM()", "line 2: There is no fault KilAM. There are KillNode"),
        (b"KillNode(node-1)", "line 1: .*names in quotes"),
        (b"KillNode(open('made', 'w'))", "plain values"),
        (b"KillNode()", "line 1: .*'node'"),
        (b"KillAM(after=('map', 0))", "n from 1"),
        (b'{"kind": "KillAM"}', "one fault to a line"),
        (b"KillAM(", "line 1"),
        (b"# Nothing.", "holds no fault"),
        ("KillAM()".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, words):
    (tmp_path / "faults").write_bytes(data)
    with pytest.raises(InvalidFault, match=words):
        read_faults(tmp_path / "faults")


def test_a_missing_file_is_said_to_be_missing(tmp_path):
    with pytest.raises(InvalidFault, match=r"faults: No such file or directory\.$"):
        read_faults(tmp_path / "faults")


def test_a_vertex_stands_for_its_name():
    vertex = mc.DAG("job").vertex("map", print, 2)
    assert KillNode((vertex, 0), after=(vertex, 1)) == KillNode(("map", 0), ("map", 1))
