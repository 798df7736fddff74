"""`write_all` trusts a batch to be of one type only when it has seen every pair of it."""

import pytest
from support.edges import Edge

import minicluster as mc

BATCH = 8192


def written_and_read(folder, write):
    return Edge(folder, mc.OneToOne()).produce(write).pairs()


@pytest.mark.parametrize("at", [0, 1, BATCH - 1, BATCH, BATCH + 1, 2 * BATCH - 1])
@pytest.mark.parametrize("odd", [(1, True), (2.0, 1), (None, 1), ("x" * 300, 1), (1, [2])])
def test_one_pair_of_other_types_keeps_them(tmp_path, at, odd):
    pairs = [(n, n) for n in range(2 * BATCH + 5)]
    pairs[at] = odd
    assert repr(written_and_read(tmp_path, lambda out: out.write_all(pairs))) == repr(pairs)


@pytest.mark.parametrize("own_writes", [1, BATCH])
@pytest.mark.parametrize("at", [0, 100, BATCH - 1])
def test_a_generator_may_write_to_the_same_output(tmp_path, at, own_writes):
    expected = []

    def pairs(out):
        for n in range(2 * BATCH + 5):
            for _ in range(own_writes if n == at else 0):
                out.write(n, True)
                expected.append((n, True))
            expected.append((n, n))
            yield n, n

    found = written_and_read(tmp_path, lambda out: out.write_all(pairs(out)))
    assert repr(found) == repr(expected)
