"""Config keys of the shuffle handler and of fetching."""

from minicluster.api.config.key import Key

COMPRESS = Key("tez.runtime.compress", False, "Compress spills and the data on edges.")
CODEC = Key(
    "tez.runtime.compress.codec",
    "lz4",
    "The codec of tez.runtime.compress.",
    choices=("lz4", "zstd", "snappy", "gzip"),
)
LOCAL_FETCH = Key(
    "tez.runtime.optimize.local.fetch",
    True,
    "Read outputs on the task's own node from disk, not through the shuffle handler.",
)
MANAGE_CACHE = Key(
    "tez.shuffle.manage.os.cache",
    True,
    "Keep a container's outputs out of the page cache once they fill 5% of the machine's memory.",
)
OUTPUTS_PER_REQUEST = Key(
    "tez.runtime.shuffle.fetch.max.task.output.at.once",
    500,
    "How many source tasks' outputs one request may ask a node for.",
    minimum=1,
    maximum=10_000,
)
PARALLEL_COPIES = Key(
    "tez.runtime.shuffle.parallel.copies",
    20,
    "How many nodes an input may have requests out to at once.",
    minimum=1,
)
CONNECT_TIMEOUT_MS = Key(
    "tez.runtime.shuffle.connect.timeout",
    3000,
    "Milliseconds to wait for a connection to a shuffle handler.",
    minimum=1,
)
READ_TIMEOUT_MS = Key(
    "tez.runtime.shuffle.read.timeout",
    10_000,
    "Milliseconds of silence from a shuffle handler after which a fetch has failed.",
    minimum=1,
)
ABORT_LIMIT = Key(
    "tez.runtime.shuffle.src-attempt.abort.limit",
    15,
    "An attempt fails after this many failed fetches of one output that is not replaced.",
    minimum=1,
)
INDEX_CACHE_MB = Key(
    "minicluster.shuffle.index-cache.mb",
    16,
    "Memory for the indexes of outputs, in each shuffle handler and each container.",
    minimum=0,
)
