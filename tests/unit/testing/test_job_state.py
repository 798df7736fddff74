"""Which lines `verify` takes to change state that outlives a task."""

import functools
import logging
import os

import pytest

from minicluster.testing.verifying import state

ROWS, COUNTS, LIMIT, CACHE, STATS = [], {}, 3, {}, {}
CALLS = 0
LOG = logging.getLogger(__name__)


def rebinds(ctx):
    global CALLS
    CALLS += 1


def default_argument(ctx, *, seen=set()):  # noqa: B006
    seen.add(ctx)


def nested(ctx):
    COUNTS.setdefault(ctx, []).append(1)


def variable(ctx):
    os.environ["RATE"] = "3"


class ThroughSelf:
    held = []  # noqa: RUF012

    def run(self, ctx):
        self.held.append(ctx)


class ThroughItsType:
    last = 0

    def run(self, ctx):
        type(self).last += 1


class OnlyItsInstance:
    total = 0

    def run(self, ctx):
        self.total += 1
        self.rows = []
        self.rows.append(ctx)


def only_locals(ctx, found=None):
    found = found or []
    found.append(LIMIT * CACHE[ctx])
    LOG.info("%s", os.environ["HOME"])
    ctx.nested()


def text(lines):
    return [str(line).rpartition(": ")[2] for line in lines]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        (rebinds, ["CALLS += 1"]),
        (default_argument, ["seen.add(ctx)"]),
        (functools.partial(nested), ["COUNTS.setdefault(ctx, []).append(1)"]),
        (variable, ['os.environ["RATE"] = "3"']),
        (ThroughSelf(), ["self.held.append(ctx)"]),
        (ThroughItsType, ["type(self).last += 1"]),
        (OnlyItsInstance, []),
        (only_locals, []),
    ],
)
def test_only_changes_that_outlive_the_call_are_suspects(code, lines):
    assert text(state.changed([code])) == lines


def gathers(ctx):
    ROWS.append(ctx)
    STATS[ctx] = STATS.get(ctx, 0) + 1
    if ctx not in CACHE:
        CACHE[ctx] = 1


def report():
    return len(ROWS)


def test_a_variable_that_tasks_never_read_is_told_from_a_cache():
    readers = {each.name: text(each.readers) for each in state.only_collected([gathers])}
    assert readers == {"ROWS": ["return len(ROWS)"], "STATS": []}


def test_code_behind_a_table_or_a_property_is_a_tasks_too():
    class Report:
        size = property(lambda self: report())

    steps = {"count": [Report]}
    assert [each.name for each in state.only_collected([gathers, lambda ctx: steps])] == ["STATS"]


def test_a_global_that_other_code_sets_is_found():
    assert text(state.set_by_the_client([only_locals])) == ["CACHE[ctx] = 1"]
