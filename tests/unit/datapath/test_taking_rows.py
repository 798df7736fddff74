"""Values of one length are gathered as plain bytes. That must be what Arrow would give."""

import numpy as np
import pyarrow as pa
import pytest

from task_runtime.records import arrays

ROWS = 6000
IDS = [f"é{n:06}" for n in range(ROWS)]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary()])
@pytest.mark.parametrize(
    "values",
    [IDS, [""] * ROWS, [*IDS[:-2], "short", "rather long"], [*IDS[:-1], None]],
    ids=["equal", "empty", "equal-on-average", "null"],
)
def test_taken_rows_are_those_of_arrow(kind, values):
    column = pa.array(values).cast(kind)[100:]
    rows = np.random.default_rng(0).integers(0, len(column), 5000)
    [taken] = arrays.take([column], rows)
    taken.validate(full=True)
    assert taken.equals(column.take(rows))
