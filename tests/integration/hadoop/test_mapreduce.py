"""`mc.mapreduce`."""

import pytest

import minicluster as mc


def words(line):
    for word in line.split():
        yield word, 1


def add(word, counts):
    yield word, sum(counts)


def by_count(word, counts):
    yield sum(counts), word


def together(count, words):
    return [(count, ",".join(sorted(words)))]


@pytest.mark.parametrize("combiner", ["sum", add, lambda word, counts: sum(counts)])
def test_reducers_are_chained_with_no_files_between_them(client, tmp_path, combiner):
    (tmp_path / "in").write_text("a b a\nc b d a\n")
    paths = {"input": tmp_path / "in", "output": tmp_path / "out"}
    dag = mc.mapreduce(words, by_count, together, **paths, combiner=combiner, parallelism=[3, 1])
    result = client.run(dag)
    assert (tmp_path / "out/part-00000").read_text() == "1\tc,d\n2\tb\n3\ta\n"
    assert [name for name, vertex in dag.vertices.items() if vertex.sinks] == ["reduce-2"]
    assert result.counters["TaskCounter"]["COMBINE_OUTPUT_RECORDS"] == 4


def test_with_no_reducer_and_no_output_the_mappers_pairs_are_collected(client):
    dag = mc.mapreduce(lambda n: [(n, -n)] if n else None, input=mc.ListSource([2, 0, 1]))
    assert client.run(dag).collected() == [(2, -2), (1, -1)]


@pytest.mark.parametrize(
    ("mapper", "combiner", "message"),
    [(lambda line: (line, 1), None, "must yield .* pairs"), (words, by_count, "key it was given")],
)
def test_a_function_that_gives_the_wrong_thing_is_named(client, mapper, combiner, message):
    dag = mc.mapreduce(mapper, add, input=mc.ListSource(["ab"]), combiner=combiner)
    with pytest.raises(mc.DAGFailed, match=message):
        client.run(dag)


def test_options_must_match_the_reducers():
    with pytest.raises(mc.InvalidDAG, match="parallelism needs one entry for each of the 1"):
        mc.mapreduce(words, add, input="in", parallelism=[1, 2])
    with pytest.raises(mc.InvalidDAG, match="combiner"):
        mc.mapreduce(words, input="in", combiner="sum")
