"""Config keys of sources and sinks."""

from minicluster.api.config.key import Key

_MIB = 2**20

SPLIT_BYTES = Key(
    "minicluster.source.split-size",
    16 * _MIB,
    "Files are cut into splits of at most this many bytes, which are then grouped into tasks.",
    minimum=1,
)
BATCH_BYTES = Key(
    "minicluster.source.batch-size",
    8 * _MIB,
    "About how many bytes a file source puts in one Arrow batch, memory allowing.",
    minimum=1,
)
CACHED_BYTES = Key(
    "minicluster.sink.cached-size",
    32 * _MIB,
    "What a task writes to a file sink past this many bytes is moved from the page cache to disk.",
    minimum=0,
)
