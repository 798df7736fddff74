"""Config keys of the supervisor, the resource manager and node managers."""

from minicluster.api.config.key import Key

NODE_MEMORY_MB = Key(
    "yarn.nodemanager.resource.memory-mb",
    8192,
    "Memory that a node offers to containers.",
    minimum=1,
    maximum=2**31 - 1,
)
NODE_VCORES = Key(
    "yarn.nodemanager.resource.cpu-vcores",
    -1,
    "Vcores that a node offers. -1: the machine's CPUs divided among the nodes, rounded up.",
    minimum=-1,
    maximum=4096,
)
MEMORY_CHECK = Key(
    "yarn.nodemanager.pmem-check-enabled", True, "Kill a container that exceeds its memory."
)
MEMORY_CHECK_INTERVAL_MS = Key(
    "yarn.nodemanager.container-monitor.interval-ms",
    250,
    "How often the memory and logs of containers are measured.",
    minimum=1,
    maximum=3_600_000,
)
LOG_LIMIT_BYTES = Key(
    "yarn.nodemanager.container-log-monitor.dir-size-limit-bytes",
    256 * 2**20,
    "Kill a container that has printed more than this. 0: no limit.",
    minimum=0,
)
NODE_EXPIRY_MS = Key(
    "yarn.nm.liveness-monitor.expiry-interval-ms",
    10_000,
    "A node that sends no heartbeat for this long is lost. It sends four in that time.",
    minimum=100,
    maximum=2**31 - 1,
)
RESOURCE_CACHE_MB = Key(
    "yarn.nodemanager.localizer.cache.target-size-mb",
    1024,
    "Unpacked code and shipped files that a node keeps for later containers.",
    minimum=0,
)
TLS = Key(
    "minicluster.tls.enabled",
    False,
    "Encrypt gRPC and shuffle, with a certificate made for the cluster. "
    "Unless this is set, it is on whenever a node's address is not loopback.",
)
STAGING_DIR = Key(
    "tez.staging-dir",
    "",
    "On Ray, a folder or URL that the client and all nodes see, for code, bulk data and the "
    "journal. By default, one in the client's state directory.",
)
LOCAL_DIR = Key(
    "minicluster.ray.local-dir",
    "",
    "Where a Ray node keeps shuffle data and working folders. By default, its temporary folder.",
)
COMPLETED_APPLICATIONS = Key(
    "yarn.resourcemanager.max-completed-applications",
    1000,
    "Ended applications that the resource manager remembers.",
    minimum=1,
)
HISTORY_APPLICATIONS = Key(
    "minicluster.history.max-applications",
    200,
    "Ended applications, of all clusters in the state directory, whose logs and history are kept.",
    minimum=1,
)
HISTORY_MB = Key(
    "minicluster.history.max-mb",
    1024,
    "The total size of the kept logs and histories. The last application's stay in any case.",
    minimum=0,
)
RESOURCE_MANAGER_PORT = Key(
    "minicluster.port.resource-manager",
    0,
    "The resource manager's port. 0: any free one.",
    minimum=0,
    maximum=65535,
)
WEB_PORT = Key(
    "minicluster.port.web", 0, "The web UI's port. 0: any free one.", minimum=0, maximum=65535
)
WEBHDFS_PORT = Key(
    "minicluster.port.webhdfs", 0, "WebHDFS's port. 0: any free one.", minimum=0, maximum=65535
)
