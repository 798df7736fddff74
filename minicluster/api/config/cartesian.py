"""Config keys of cartesian products."""

from minicluster.api.config.key import Key

MAX_PARALLELISM = Key(
    "tez.cartesian-product.max-parallelism",
    1000,
    "The most tasks that an unpartitioned product aims at.",
    minimum=1,
)
MIN_OPS_PER_TASK = Key(
    "tez.cartesian-product.min-ops-per-worker",
    1_000_000,
    "Combinations of records that each task of an unpartitioned product should at least get.",
    minimum=1,
)
PARTITIONS = Key(
    "tez.cartesian-product.num-partitions",
    0,
    "Pieces that each producer of an unpartitioned product cuts its output into. 0: for n "
    "inputs, the nth root of tez.cartesian-product.max-parallelism.",
    minimum=0,
    maximum=1_000_000,
)
NO_GROUPING = Key(
    "tez.cartesian-product.disable-grouping",
    False,
    "Give an unpartitioned product one task per combination of source tasks, whatever their size.",
)
GROUPING_FRACTION = Key(
    "tez.cartesian-product.grouping-fraction",
    0.0,
    "The share of each source's tasks that must finish before an unpartitioned product is sized. "
    "0: as soon as each source has written enough records to tell.",
    minimum=0,
    maximum=1,
)
SLOW_START_MIN = Key(
    "tez.cartesian-product.min-src-fraction",
    0.25,
    "Tasks of a partitioned product begin to be released when this share of producers has ended.",
    minimum=0,
    maximum=1,
)
SLOW_START_MAX = Key(
    "tez.cartesian-product.max-src-fraction",
    0.75,
    "All tasks of a partitioned product are released when this share of producers has ended.",
    minimum=0,
    maximum=1,
)
