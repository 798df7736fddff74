"""Config keys of the cluster's file system, and of slow links."""

from minicluster.api.config.key import Key

BLOCK_BYTES = Key(
    "dfs.blocksize",
    128 * 2**20,
    "The block size of new files.",
    minimum=1,
    maximum=2**40,
    is_size=True,
)
REPLICATION = Key(
    "dfs.replication", 2, "How many nodes hold each block of a new file.", minimum=1, maximum=512
)
SOCKET_TIMEOUT_MS = Key(
    "dfs.client.socket-timeout",
    5000,
    "Milliseconds of silence from a data node after which another replica is used.",
    minimum=1,
    maximum=86_400_000,
)
JOURNAL_DIR = Key(
    "minicluster.am.journal-dir",
    "",
    "An hdfs:/// or s3:// folder in which masters keep the journal that they recover from.",
)
NODE_MBIT = Key(
    "minicluster.link.node.mbit",
    0.0,
    "Megabits per second that a node can send, and as many that it can receive. 0: no limit.",
    minimum=0,
)
RACK_MBIT = Key(
    "minicluster.link.rack.mbit",
    0.0,
    "The same for all traffic between a rack and the other racks.",
    minimum=0,
)
NODE_LATENCY_MS = Key(
    "minicluster.link.node.latency-ms",
    0.0,
    "The round trip of a request from one node to another.",
    minimum=0,
    maximum=60_000,
)
RACK_LATENCY_MS = Key(
    "minicluster.link.rack.latency-ms",
    0.0,
    "What is added to it if they are in different racks.",
    minimum=0,
    maximum=60_000,
)
