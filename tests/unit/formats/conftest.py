import pyarrow as pa
import pytest
from hypothesis import strategies as st

_AWKWARD_TEXT = st.text(st.sampled_from('a é,;"\\\n\r\t\x01😀'), max_size=5)
_COLUMNS = {
    pa.string(): _AWKWARD_TEXT,
    pa.large_string(): _AWKWARD_TEXT,
    pa.dictionary(pa.int8(), pa.string()): _AWKWARD_TEXT,
    pa.binary(): st.binary(max_size=3),
    pa.bool_(): st.booleans(),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint8(): st.integers(0, 255),
    pa.float64(): st.floats() | st.floats(-1e11, 1e11) | st.floats(-1e-3, 1e-3),
    pa.float32(): st.floats(width=32),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("s"): st.datetimes(),
    pa.decimal128(9, 2): st.decimals(-1000, 1000, places=2),
    pa.list_(pa.int64()): st.lists(st.integers(0, 9), max_size=2),
    pa.null(): st.none(),
}


@st.composite
def _tables(draw):
    rows = draw(st.integers(1, 8))
    columns = {}
    for index, kind in enumerate(
        draw(st.lists(st.sampled_from([*_COLUMNS]), min_size=1, max_size=4))
    ):
        values = _COLUMNS[kind] | st.none() if draw(st.booleans()) else _COLUMNS[kind]
        columns[f"c{index}"] = pa.array(draw(st.lists(values, min_size=rows, max_size=rows)), kind)
    return pa.table(columns).slice(draw(st.integers(0, 1)))


@pytest.fixture(scope="session")
def tables():
    """A strategy for small Arrow tables of many types, with nulls and offsets."""
    return _tables()


@pytest.fixture
def staging(tmp_path_factory):
    return tmp_path_factory.mktemp("staging")


@pytest.fixture(scope="module")
def examples_dir(tmp_path_factory):
    """A folder for property tests, which cannot use fixtures that last for one test."""
    return tmp_path_factory.mktemp("examples")
