"""Config keys that vary, in ways a cluster may, what tasks see. `verify` works through them."""

from minicluster.api.config.key import Key

PREFIX = "minicluster.test."
# Set by the pytest plugin. A client passes its value on as COVERAGE.
COVERAGE_VARIABLE = "MINICLUSTER_COVERAGE"

SEED = Key("minicluster.test.seed", 0, "Seeds the choices of the other minicluster.test keys.")
VALUE_ORDER = Key(
    "minicluster.test.value-order",
    "kept",
    "The order of a key's values, and of the records of an unordered edge.",
    choices=("kept", "reversed", "shuffled"),
)
COMBINER = Key(
    "minicluster.test.combiner",
    "as-needed",
    "`many` also gives a combiner parts of a key's values, and then its own results.",
    choices=("as-needed", "never", "many"),
)
BUFFER_BYTES = Key(
    "minicluster.test.buffer-bytes",
    0,
    "The memory of each edge's output, to make it spill. 0: its share of the container.",
    minimum=0,
)
SMALL_BATCHES = Key("minicluster.test.small-batches", False, "Cut the batches that tasks read.")
BARE_ENVIRONMENT = Key(
    "minicluster.test.bare-environment",
    False,
    "Containers keep only their vertex's env and the variables that every machine has, and get "
    "another time zone.",
)
PARTITIONER = Key(
    "minicluster.test.partitioner",
    "once",
    "`again` asks your partitioner several times, and takes its last answer. `other-count` also "
    "gives it another number of partitions.",
    choices=("once", "again", "other-count"),
)
CLOCK_SHIFT_S = Key(
    "minicluster.test.clock-shift-s",
    0,
    "In containers, the job's code sees a clock this far ahead.",
)
NODE_AS_HOST = Key(
    "minicluster.test.node-as-host",
    False,
    "In containers, the job's code sees its node's id as the host name.",
)
KEPT_CODE = Key(
    "minicluster.test.kept-code",
    "",
    "Set by `verify`: the name under which a container keeps a processor's code from DAG to DAG.",
)
RECORDING = Key(
    "minicluster.test.recording",
    "",
    "Set by `verify`: the folder where attempts record what they write and which files they open.",
)
COVERAGE = Key(
    "minicluster.test.coverage", "", "Set under `pytest --cov`: where tasks report the lines run."
)
