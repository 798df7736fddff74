import datetime
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from task_runtime.formats import table_rows
from task_runtime.records.reading import batch_rows

CELLS = st.sampled_from(
    [None, 0, 2**70, True, 1.5, "", "é", "x" * 300, b"y", datetime.date(2020, 1, 2), [1]]
)
ROWS = st.dictionaries(st.sampled_from(["a", "b", '"); {0} #']), CELLS, min_size=1)


class Kept(table_rows.RowGatherer):
    def __init__(self):
        super().__init__()
        self.batches = []

    def accept(self, batch, pairs):
        self.batches.append(batch)

    def rows(self):
        self.flush()
        return [row for batch in self.batches for row in batch_rows(batch)]


def spelled(row):
    return {name: repr(cell) for name, cell in row.items() if cell is not None}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(runs=st.lists(st.tuples(ROWS, st.integers(1, 9), st.integers(0, 9)), max_size=12))
def test_rows_are_kept_exactly_whenever_the_method_was_looked_up(runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_rows, "_ROWS_WORTH_UNROLLING", 2)
        patch.setattr(table_rows, "_WAITING_CELLS", 24)
        out, methods = Kept(), []
        for row, times, age in runs:
            methods.append(out.write_row)
            for _ in range(times):
                methods[-1 - age % len(methods)](row)
    written = [spelled(row) for row, times, _ in runs for _ in range(times)]
    assert list(map(spelled, out.rows())) == written


def test_an_unusual_row_after_many_usual_ones_is_still_a_snapshot():
    out, changing, lacking = Kept(), [1], defaultdict(int, a=1, c=2)
    for n in range(1000):
        out.write_row({"a": n, "b": n})
    out.write_row({"a": 0, "b": changing})
    out.write_row(lacking)
    changing.clear()
    assert out.rows()[-2:] == [{"a": 0, "b": [1]}, {"a": 1, "b": None, "c": 2}]
    assert "b" not in lacking


def test_long_cells_after_many_short_ones_do_not_pile_up():
    out = Kept()
    for text in ["short"] * 1000 + ["x" * 2**20] * 8:
        out.write_row({"a": text})
    assert sum(batch.num_rows for batch in out.batches) >= 1006


def test_a_refused_row_leaves_nothing_behind():
    out = Kept()
    out.write_row({"a": 1, "b": 1})
    with pytest.raises(TypeError, match="picklable"):
        out.write_row({"a": 2, "b": (n for n in ())})
    out.write_row({"a": 3, "b": 3})
    assert out.rows() == [{"a": 1, "b": 1}, {"a": 3, "b": 3}]
