"""Config keys of sorting, combining and merging."""

from minicluster.api.config.key import Key

SORT_MB = Key(
    "tez.runtime.io.sort.mb",
    100,
    "Records that an edge's output holds before it spills, if its container has the room.",
    minimum=1,
)
SORT_FACTOR = Key("tez.runtime.io.sort.factor", 100, "Sorted runs merged at once.", minimum=2)
FINAL_MERGE = Key(
    "tez.runtime.enable.final-merge.in.output",
    False,
    "Merge all of an output's sorted runs. If false, long ones are left for consumers to merge.",
)
COMBINE_MIN_SPILLS = Key(
    "tez.runtime.combine.min.spills",
    3,
    "With this many sorted runs, an output merges them and runs its combiner again.",
    minimum=1,
)
