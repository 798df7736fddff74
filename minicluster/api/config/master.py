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
MASTER_MEMORY_MB = Key(
    "tez.am.resource.memory.mb", 512, "Memory of the master.", minimum=1, maximum=2**31 - 1
)
MASTER_ATTEMPTS = Key(
    "tez.am.max.app.attempts", 2, "Launches of the master.", minimum=1, maximum=2**31 - 1
)
TASK_MEMORY_MB = Key(
    "tez.task.resource.memory.mb", 1024, "Memory of a task.", minimum=1, maximum=2**31 - 1
)
TASK_VCORES = Key(
    "tez.task.resource.cpu.vcores", 1, "Vcores of a task.", minimum=1, maximum=2**31 - 1
)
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
    "A producer runs again when this many consumers cannot reach its output.",
    minimum=1,
)
MAX_OUTPUT_FAILURE_FRACTION = Key(
    "tez.task.max.allowed.output.failures.fraction",
    0.1,
    "A producer runs again when this share of the running consumers cannot reach its output.",
    minimum=0,
)
MAX_BLAMING_HOST_FRACTION = Key(
    "tez.am.max.allowed.downstream.host.failures.fraction",
    0.2,
    "A producer runs again when consumers on this share of the nodes cannot reach its output.",
    minimum=0,
)
MAX_READ_ERROR_S = Key(
    "tez.am.max.allowed.time-sec.for-read-error",
    5,
    "A producer runs again when one consumer cannot reach its output for this many seconds.",
    minimum=0,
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
LAUNCH_TIMEOUT_MS = Key(
    "minicluster.container.launch.timeout-ms",
    60_000,
    "A container that has not reached its master this long after its launch is killed, and its "
    "attempt fails. 0: never.",
    minimum=0,
    maximum=2**31 - 1,
)
MASTER_EXPIRY_MS = Key(
    "yarn.am.liveness-monitor.expiry-interval-ms",
    10_000,
    "A master that is stopped by a signal for this long is replaced. 0: never.",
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
    "tez.am.soonest.retry.after.no.speculate",
    1000,
    "Milliseconds between looks for a slow task.",
    minimum=1,
)
SCAN_PAUSE_MS = Key(
    "tez.am.soonest.retry.after.speculate",
    15000,
    "Milliseconds until the next look for a slow task, once one has been duplicated.",
    minimum=1,
)
BLACKLISTING = Key("tez.am.node-blacklisting.enabled", True, "Stop using a node that fails tasks.")
MAX_NODE_FAILURES = Key(
    "tez.am.maxtaskfailures.per.node",
    10,
    "A node is blacklisted at this many failed attempts whose tasks then succeeded elsewhere.",
    minimum=1,
)
COMMIT_ON_DAG_SUCCESS = Key(
    "tez.am.commit-all-outputs-on-dag-success",
    True,
    "Commit sinks once the whole DAG has succeeded. False: each as soon as its vertices have.",
)
MAX_TASK_CONCURRENCY = Key(
    "tez.am.vertex.max-task-concurrency",
    -1,
    "The most attempts of a vertex that run at once. -1: no limit.",
)
DAG_SCHEDULER = Key(
    "tez.am.dag.scheduler.class",
    "DAGSchedulerNaturalOrder",
    "The controlled scheduler, the default of local mode, holds a vertex back until all tasks of "
    "its sources have been released. Tez's full class names work too.",
    choices=("DAGSchedulerNaturalOrder", "DAGSchedulerNaturalOrderControlled"),
    prefix="org.apache.tez.dag.app.dag.impl.",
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
    "tez.am.container.reuse.rack-fallback.enabled",
    True,
    "After the locality delay, reuse a container for tasks that prefer another node of its rack.",
)
NON_LOCAL_FALLBACK = Key(
    "tez.am.container.reuse.non-local-fallback.enabled",
    False,
    "After a further locality delay, reuse a container for any task.",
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
    "The least time for which an idle container is kept. -1: it is never released.",
    minimum=-1,
)
IDLE_RELEASE_MAX_MS = Key(
    "tez.am.container.idle.release-timeout-max.millis",
    10000,
    "The most time for which an idle container is kept.",
    minimum=0,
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
    "All consumers are released when this share of producers has finished. Unless set, it is at "
    "least the min-src-fraction.",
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
    "tez.shuffle-vertex-manager.min-task-parallelism",
    1,
    "The fewest tasks that auto-parallelism aims at.",
    minimum=1,
)
AUTO_PARTITIONS = Key(
    "minicluster.auto-parallel.max-tasks",
    64,
    "The most tasks that auto-parallelism gives a vertex with `parallelism=None`.",
    minimum=1,
)
FAIR_PARALLEL = Key(
    "tez.fair-shuffle-vertex-manager.enable.auto-parallel",
    "none",
    "Pack partitions into tasks by size. `fair_parallelism` also splits a large partition, so "
    "that one key can reach several tasks.",
    choices=("none", "reduce_parallelism", "fair_parallelism"),
)
FAIR_DESIRED_TASK_INPUT = Key(
    "tez.fair-shuffle-vertex-manager.desired-task-input-size",
    100 * _MIB,
    "Bytes per task that the fair manager aims at. Unless set, the shuffle manager's key counts.",
    minimum=1,
)
FAIR_SLOW_START_MIN = Key(
    "tez.fair-shuffle-vertex-manager.min-src-fraction",
    0.25,
    "Where the fair manager's slow start begins. Unless set, the shuffle manager's key counts.",
    minimum=0,
    maximum=1,
)
FAIR_SLOW_START_MAX = Key(
    "tez.fair-shuffle-vertex-manager.max-src-fraction",
    0.75,
    "Where the fair manager's slow start ends. Unless set, the shuffle manager's key counts.",
    minimum=0,
    maximum=1,
)
ROOT_SLOW_START_MIN = Key(
    "tez.root-input-vertex-manager.min-src-fraction",
    0.25,
    "The share of finished producers at which slow start begins for a vertex with sources.",
    minimum=0,
    maximum=1,
)
ROOT_SLOW_START_MAX = Key(
    "tez.root-input-vertex-manager.max-src-fraction",
    0.75,
    "The share of finished producers at which slow start ends for a vertex with sources.",
    minimum=0,
    maximum=1,
)
ROOT_SLOW_START = Key(
    "tez.root-input-vertex-manager.enable.slow-start",
    False,
    "Apply slow start to a vertex that has sources as well as in-edges.",
)
STALL_TIMEOUT_S = Key(
    "minicluster.am.vertex-manager.stall-timeout.secs",
    10.0,
    "A DAG fails when for this long all its tasks wait for others that a vertex manager holds "
    "back until an event. Without `on_event` it fails at once.",
    minimum=0,
)
PLUGIN_TIMEOUT_S = Key(
    "minicluster.am.plugin.timeout.secs",
    60.0,
    "An application fails, with the stack, when one call to a vertex or edge manager blocks its "
    "master for this long. A client that kills a DAG or closes waits that long for a commit or "
    "abort. 0: no limit.",
    minimum=0,
    maximum=10**6,
)
PARTITION_STATS = Key(
    "tez.runtime.report.partition.stats",
    "memory_optimized",
    "How exactly vertex managers see partition sizes.",
    choices=("none", "memory_optimized", "precise"),
)

SPLIT_WAVES = Key(
    "tez.grouping.split-waves",
    1.7,
    "Tasks per cluster slot that grouping aims at.",
    minimum=0,
    maximum=10**6,
)
GROUP_MIN_BYTES = Key(
    "tez.grouping.min-size", 50 * _MIB, "Fewest bytes in a group of splits.", minimum=1
)
GROUP_MAX_BYTES = Key(
    "tez.grouping.max-size", 1024 * _MIB, "Most bytes in a group of splits.", minimum=1
)
SPLIT_COUNT = Key(
    "tez.grouping.split-count",
    0,
    "Make this many groups of splits, whatever their size. 0: go by size.",
    minimum=0,
)

MAX_COUNTERS = Key("tez.counters.max", 1200, "The most counters that a DAG may have.", minimum=1)
MAX_COUNTER_GROUPS = Key(
    "tez.counters.max.groups", 500, "The most counter groups that a DAG may have.", minimum=1
)
COUNTERS_PER_IO = Key(
    "tez.task.generate.counters.per.io", False, "Also count each input and output by itself."
)
