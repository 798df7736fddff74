"""Keys as pandas makes them. Stand-ins play its types, so that it need not be installed."""

import datetime as dt

import pyarrow as pa
import pytest

from minicluster.api.keys import encode_key
from task_runtime.sort.order import canonical_forms


class Timestamp(dt.datetime):
    nanosecond = 0


class NaT(dt.datetime):
    def __ne__(self, other):
        return True


@pytest.mark.parametrize("nanosecond", [0, 1, 999])
def test_a_timestamp_keeps_its_nanoseconds_as_a_column_does(nanosecond):
    key = Timestamp(1970, 1, 1, microsecond=5)
    key.nanosecond = nanosecond
    column = pa.array([5000 + nanosecond], pa.timestamp("ns"))
    assert encode_key(key) == canonical_forms(column)(0)


def test_not_a_time_is_refused_with_the_cure():
    with pytest.raises(TypeError, match="Write None"):
        encode_key(NaT(1, 1, 1))
