"""Config keys of the client and the application master."""

from minicluster.api.config.key import Key

_MIB = 2**20

LOCAL_MODE = Key("tez.local.mode", False, "Run the master and tasks as threads of the client.")
LOCAL_WITHOUT_NETWORK = Key(
    "tez.local.mode.without.network", False, "In local mode, call the master without gRPC."
)
LOCAL_SLOTS = Key(
    "tez.am.inline.task.execution.max-tasks", 1, "Tasks that local mode runs at once.", minimum=1
)
SESSION = Key("tez.am.mode.session", True, "Keep one master for all DAGs of a client.")
SESSION_TIMEOUT_S = Key(
    "tez.session.am.dag.submit.timeout.secs",
    300,
    "A session with no DAG for this long ends. Negative: never.",
)
MASTER_MEMORY_MB = Key("tez.am.resource.memory.mb", 512, "The master's container.", minimum=1)
MASTER_ATTEMPTS = Key("tez.am.max.app.attempts", 2, "Launches of the master.", minimum=1)
TASK_MEMORY_MB = Key("tez.task.resource.memory.mb", 1024, "A task's container.", minimum=1)
TASK_VCORES = Key("tez.task.resource.cpu.vcores", 1, "A task's vcores.", minimum=1)
CONTAINER_LAUNCH = Key(
    "minicluster.container.launch",
    "fork",
    "Fork containers from a preloaded process, or spawn a fresh interpreter for each.",
    choices=("fork", "spawn"),
)

MAX_FAILED_ATTEMPTS = Key(
    "tez.am.task.max.failed.attempts", 4, "This many failed attempts fail a task.", minimum=1
)
MAX_ATTEMPTS = Key(
    "tez.am.task.max.attempts",
    0,
    "A task fails on needing this many attempts, killed ones included. 0: no limit.",
    minimum=0,
)
TOLERATED_FAILURES = Key(
    "tez.vertex.failures.maxpercent",
    0.0,
    "A vertex succeeds although this percentage of its tasks failed.",
    minimum=0,
    maximum=100,
)
MAX_OUTPUT_FAILURES = Key(
    "tez.task.max.allowed.output.failures",
    10,
    "An output is given up when this many consumers cannot reach it,",
    minimum=1,
)
MAX_OUTPUT_FAILURE_FRACTION = Key(
    "tez.task.max.allowed.output.failures.fraction",
    0.1,
    "or this share of the running consumers,",
    minimum=0,
)
MAX_BLAMING_HOST_FRACTION = Key(
    "tez.am.max.allowed.downstream.host.failures.fraction",
    0.2,
    "or consumers on this share of the nodes,",
    minimum=0,
)
MAX_READ_ERROR_S = Key(
    "tez.am.max.allowed.time-sec.for-read-error", 5, "or one consumer for this long.", minimum=0
)
STUCK_INTERVAL_MS = Key(
    "tez.task.progress.stuck.interval-ms",
    -1,
    "An attempt fails, with its stack, after this long without progress. -1: never.",
)
TASK_TIMEOUT_MS = Key(
    "tez.task.timeout-ms",
    10_000,
    "A container that is stopped by a signal for this long is killed, and its attempt fails. "
    "0: never.",
    minimum=0,
    maximum=2**31 - 1,
)
MASTER_EXPIRY_MS = Key(
    "yarn.am.liveness-monitor.expiry-interval-ms",
    10_000,
    "The same for a master, which is then replaced.",
    minimum=0,
    maximum=2**31 - 1,
)
SPECULATION = Key("tez.am.speculation.enabled", False, "Run a second attempt of a slow task.")
SLOW_TASK_DEVIATIONS = Key(
    "tez.am.legacy.speculative.slowtask.threshold",
    1.0,
    "A task that reports no progress is slow at twice the mean time plus this many deviations.",
    minimum=0,
)
SINGLE_TASK_TIMEOUT_MS = Key(
    "tez.am.legacy.speculative.single.task.vertex.timeout",
    -1,
    "The only task of a vertex is slow after this many milliseconds. -1: never.",
)
SCAN_INTERVAL_MS = Key(
    "tez.am.soonest.retry.after.no.speculate", 1000, "Milliseconds between looks.", minimum=1
)
SCAN_PAUSE_MS = Key(
    "tez.am.soonest.retry.after.speculate", 15000, "The same after a duplicate.", minimum=1
)
BLACKLISTING = Key("tez.am.node-blacklisting.enabled", True, "Stop using a node that fails tasks.")
MAX_NODE_FAILURES = Key(
    "tez.am.maxtaskfailures.per.node",
    10,
    "It takes this many failed attempts whose tasks then succeeded on another node.",
    minimum=1,
)
COMMIT_ON_DAG_SUCCESS = Key(
    "tez.am.commit-all-outputs-on-dag-success",
    True,
    "False commits each sink as soon as its vertices succeed.",
)
MAX_TASK_CONCURRENCY = Key(
    "tez.am.vertex.max-task-concurrency", -1, "Running attempts of a vertex. -1: no limit."
)
DAG_SCHEDULER = Key(
    "tez.am.dag.scheduler.class",
    "DAGSchedulerNaturalOrder",
    "The controlled one holds a vertex back until all tasks of its sources have been released.",
    choices=("DAGSchedulerNaturalOrder", "DAGSchedulerNaturalOrderControlled"),
)

CONTAINER_REUSE = Key("tez.am.container.reuse.enabled", True, "Run many attempts per container.")
LOCALITY = Key(
    "minicluster.locality.enabled",
    True,
    "Place tasks by their hints and their splits' hosts. Locality is counted either way.",
)
LOCALITY_DELAY_MS = Key(
    "tez.am.container.reuse.locality.delay-allocation-millis",
    250,
    "How long an idle container waits for a nearer task, at each level.",
    minimum=0,
)
RACK_FALLBACK = Key(
    "tez.am.container.reuse.rack-fallback.enabled", True, "Then reuse it for its rack's tasks."
)
NON_LOCAL_FALLBACK = Key(
    "tez.am.container.reuse.non-local-fallback.enabled", False, "Then reuse it for any task."
)
MAX_BATCH = Key(
    "minicluster.am.task.batch.max",
    128,
    "Most attempts that a container is handed at once, when many very short ones wait.",
    minimum=1,
)
IDLE_RELEASE_MIN_MS = Key(
    "tez.am.container.idle.release-timeout-min.millis",
    5000,
    "An idle container is released between this time and the next key's. -1: never.",
    minimum=-1,
)
IDLE_RELEASE_MAX_MS = Key(
    "tez.am.container.idle.release-timeout-max.millis", 10000, "See above.", minimum=0
)
MIN_HELD_CONTAINERS = Key(
    "tez.am.session.min.held-containers", 0, "Idle containers that a session keeps.", minimum=0
)

SLOW_START_MIN = Key(
    "tez.shuffle-vertex-manager.min-src-fraction",
    0.25,
    "Consumers begin to be released when this share of producers has finished.",
    minimum=0,
    maximum=1,
)
SLOW_START_MAX = Key(
    "tez.shuffle-vertex-manager.max-src-fraction",
    0.75,
    "All are released at this share. Unless set, it is at least the key above.",
    minimum=0,
    maximum=1,
)
AUTO_PARALLEL = Key(
    "tez.shuffle-vertex-manager.enable.auto-parallel",
    False,
    "Shrink a given parallelism to suit the data. Always on for `parallelism=None`.",
)
DESIRED_TASK_INPUT = Key(
    "tez.shuffle-vertex-manager.desired-task-input-size",
    100 * _MIB,
    "Bytes per task that auto-parallelism aims at.",
    minimum=1,
)
MIN_TASK_PARALLELISM = Key(
    "tez.shuffle-vertex-manager.min-task-parallelism", 1, "Its lower limit.", minimum=1
)
AUTO_PARTITIONS = Key(
    "minicluster.auto-parallel.max-tasks",
    64,
    "Its upper limit for `parallelism=None`: the partitions that producers write.",
    minimum=1,
)
FAIR_PARALLEL = Key(
    "tez.fair-shuffle-vertex-manager.enable.auto-parallel",
    "none",
    "Pack partitions into tasks by size. `fair_parallelism` also splits a large partition, so "
    "that one key can reach several tasks.",
    choices=("none", "reduce_parallelism", "fair_parallelism"),
)
ROOT_SLOW_START = Key(
    "tez.root-input-vertex-manager.enable.slow-start",
    False,
    "Apply slow start to a vertex that has sources as well as in-edges.",
)
PARTITION_STATS = Key(
    "tez.runtime.report.partition.stats",
    "memory_optimized",
    "How exactly vertex managers see partition sizes.",
    choices=("none", "memory_optimized", "precise"),
)

SPLIT_WAVES = Key(
    "tez.grouping.split-waves", 1.7, "Tasks per cluster slot that grouping aims at.", minimum=0
)
GROUP_MIN_BYTES = Key("tez.grouping.min-size", 50 * _MIB, "Smallest group of splits.", minimum=1)
GROUP_MAX_BYTES = Key("tez.grouping.max-size", 1024 * _MIB, "Largest group of splits.", minimum=1)
SPLIT_COUNT = Key(
    "tez.grouping.split-count", 0, "Make this many groups, whatever their size.", minimum=0
)

MAX_COUNTERS = Key("tez.counters.max", 1200, "Distinct counters of a DAG.", minimum=1)
MAX_COUNTER_GROUPS = Key("tez.counters.max.groups", 500, "Distinct counter groups.", minimum=1)
COUNTERS_PER_IO = Key(
    "tez.task.generate.counters.per.io", False, "Also count each input and output by itself."
)
