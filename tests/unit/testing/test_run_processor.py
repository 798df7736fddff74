import pyarrow as pa
import pytest

import minicluster as mc
from minicluster.testing import run_processor


def test_inputs_are_iterated_as_given_and_outputs_kept_by_name():
    def split(ctx):
        for word, counts in ctx.input():
            ctx.output("long" if len(word) > ctx.conf["limit"] else "short").write(word, counts)
            counts.clear()
            ctx.counter("job", "words").increment()

    given = {"in": [("zebra", [1, 2]), ("ox", [3])]}
    run = run_processor(split, given, outputs=["long", "short"], conf={"limit": 2})
    assert run.outputs == {"long": [("zebra", [1, 2])], "short": [("ox", [3])]}
    assert run.counters["job"]["words"] == 2


@pytest.mark.parametrize("given", [pa.table({"id": [1, 2]}), [{"id": 1}, {"id": 2}]])
def test_batches_come_from_a_table_or_from_rows(given):
    run = run_processor(lambda ctx: ctx.output().write_batch(ctx.input().table()), {"in": given})
    assert run.outputs["out"] == [(1, None), (2, None)]


def test_the_processor_itself_runs_with_its_hooks_and_its_error_is_raised():
    class Failing(mc.Processor):
        def initialize(self, ctx):
            self.calls = ["initialize"]

        def run(self, ctx):
            raise KeyError("mine")

        def close(self, ctx):
            self.calls.append("close")

    with pytest.raises(KeyError, match="mine"):
        run_processor(processor := Failing(), {})
    assert processor.calls == ["initialize", "close"]


def test_an_input_is_read_once_as_on_a_cluster():
    with pytest.raises(RuntimeError, match="read already"):
        run_processor(lambda ctx: [list(ctx.input()), list(ctx.input())], {"in": [1]})
