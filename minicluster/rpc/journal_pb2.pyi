from minicluster.rpc import plan_pb2 as _plan_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NEW: _ClassVar[State]
    INITIALIZING: _ClassVar[State]
    SCHEDULED: _ClassVar[State]
    START_WAIT: _ClassVar[State]
    RUNNING: _ClassVar[State]
    COMMITTING: _ClassVar[State]
    TERMINATING: _ClassVar[State]
    SUCCEEDED: _ClassVar[State]
    FAILED: _ClassVar[State]
    KILLED: _ClassVar[State]
    ERROR: _ClassVar[State]

class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_CAUSE: _ClassVar[Cause]
    APPLICATION_ERROR: _ClassVar[Cause]
    OUTPUT_WRITE_ERROR: _ClassVar[Cause]
    OUTPUT_LOST: _ClassVar[Cause]
    NO_PROGRESS: _ClassVar[Cause]
    TASK_HEARTBEAT_ERROR: _ClassVar[Cause]
    CONTAINER_LAUNCH_FAILED: _ClassVar[Cause]
    CONTAINER_EXITED: _ClassVar[Cause]
    NODE_DISK_ERROR: _ClassVar[Cause]
    INTERNAL_PREEMPTION: _ClassVar[Cause]
    NODE_FAILED: _ClassVar[Cause]
    TERMINATED_BY_CLIENT: _ClassVar[Cause]
    TERMINATED_AT_SHUTDOWN: _ClassVar[Cause]
    TERMINATED_AT_RECOVERY: _ClassVar[Cause]
    TERMINATED_EFFECTIVE_SPECULATION: _ClassVar[Cause]
    TERMINATED_INEFFECTIVE_SPECULATION: _ClassVar[Cause]
    INPUT_CHANGED: _ClassVar[Cause]
    OUTPUT_UNREACHABLE: _ClassVar[Cause]
    OWN_TASK_FAILURE: _ClassVar[Cause]
    OTHER_VERTEX_FAILURE: _ClassVar[Cause]
    ROOT_INPUT_INIT_FAILURE: _ClassVar[Cause]
    AM_USERCODE_FAILURE: _ClassVar[Cause]
    COUNTER_LIMITS_EXCEEDED: _ClassVar[Cause]
    INIT_FAILURE: _ClassVar[Cause]
    COMMIT_FAILURE: _ClassVar[Cause]
    VERTEX_RERUN_AFTER_COMMIT: _ClassVar[Cause]
    VERTEX_FAILURE: _ClassVar[Cause]
    DAG_KILL: _ClassVar[Cause]
    DAG_TERMINATED: _ClassVar[Cause]
    INTERNAL_ERROR: _ClassVar[Cause]
    FAULT_NOT_INJECTED: _ClassVar[Cause]

class Locality(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_HINT: _ClassVar[Locality]
    DATA_LOCAL: _ClassVar[Locality]
    RACK_LOCAL: _ClassVar[Locality]
    OTHER_LOCAL: _ClassVar[Locality]
NEW: State
INITIALIZING: State
SCHEDULED: State
START_WAIT: State
RUNNING: State
COMMITTING: State
TERMINATING: State
SUCCEEDED: State
FAILED: State
KILLED: State
ERROR: State
NO_CAUSE: Cause
APPLICATION_ERROR: Cause
OUTPUT_WRITE_ERROR: Cause
OUTPUT_LOST: Cause
NO_PROGRESS: Cause
TASK_HEARTBEAT_ERROR: Cause
CONTAINER_LAUNCH_FAILED: Cause
CONTAINER_EXITED: Cause
NODE_DISK_ERROR: Cause
INTERNAL_PREEMPTION: Cause
NODE_FAILED: Cause
TERMINATED_BY_CLIENT: Cause
TERMINATED_AT_SHUTDOWN: Cause
TERMINATED_AT_RECOVERY: Cause
TERMINATED_EFFECTIVE_SPECULATION: Cause
TERMINATED_INEFFECTIVE_SPECULATION: Cause
INPUT_CHANGED: Cause
OUTPUT_UNREACHABLE: Cause
OWN_TASK_FAILURE: Cause
OTHER_VERTEX_FAILURE: Cause
ROOT_INPUT_INIT_FAILURE: Cause
AM_USERCODE_FAILURE: Cause
COUNTER_LIMITS_EXCEEDED: Cause
INIT_FAILURE: Cause
COMMIT_FAILURE: Cause
VERTEX_RERUN_AFTER_COMMIT: Cause
VERTEX_FAILURE: Cause
DAG_KILL: Cause
DAG_TERMINATED: Cause
INTERNAL_ERROR: Cause
FAULT_NOT_INJECTED: Cause
NO_HINT: Locality
DATA_LOCAL: Locality
RACK_LOCAL: Locality
OTHER_LOCAL: Locality

class Record(_message.Message):
    __slots__ = ("time", "dag", "master_started", "master_finished", "dag_submitted", "dag_started", "dag_terminating", "dag_finished", "vertex_configured", "vertex_changed", "edge_partitioned", "edge_routed", "tasks_released", "attempt_started", "attempt_ended", "task_speculated", "commit_started", "commit_finished", "container_changed", "node_changed", "waiting", "attempt_returned", "event_sent", "fault_injected", "task_event_sent")
    TIME_FIELD_NUMBER: _ClassVar[int]
    DAG_FIELD_NUMBER: _ClassVar[int]
    MASTER_STARTED_FIELD_NUMBER: _ClassVar[int]
    MASTER_FINISHED_FIELD_NUMBER: _ClassVar[int]
    DAG_SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    DAG_STARTED_FIELD_NUMBER: _ClassVar[int]
    DAG_TERMINATING_FIELD_NUMBER: _ClassVar[int]
    DAG_FINISHED_FIELD_NUMBER: _ClassVar[int]
    VERTEX_CONFIGURED_FIELD_NUMBER: _ClassVar[int]
    VERTEX_CHANGED_FIELD_NUMBER: _ClassVar[int]
    EDGE_PARTITIONED_FIELD_NUMBER: _ClassVar[int]
    EDGE_ROUTED_FIELD_NUMBER: _ClassVar[int]
    TASKS_RELEASED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_STARTED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_ENDED_FIELD_NUMBER: _ClassVar[int]
    TASK_SPECULATED_FIELD_NUMBER: _ClassVar[int]
    COMMIT_STARTED_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FINISHED_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_CHANGED_FIELD_NUMBER: _ClassVar[int]
    NODE_CHANGED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_RETURNED_FIELD_NUMBER: _ClassVar[int]
    EVENT_SENT_FIELD_NUMBER: _ClassVar[int]
    FAULT_INJECTED_FIELD_NUMBER: _ClassVar[int]
    TASK_EVENT_SENT_FIELD_NUMBER: _ClassVar[int]
    time: float
    dag: int
    master_started: MasterStarted
    master_finished: MasterFinished
    dag_submitted: DagSubmitted
    dag_started: DagStarted
    dag_terminating: DagTerminating
    dag_finished: DagFinished
    vertex_configured: VertexConfigured
    vertex_changed: VertexChanged
    edge_partitioned: EdgePartitioned
    edge_routed: EdgeRouted
    tasks_released: TasksReleased
    attempt_started: AttemptStarted
    attempt_ended: AttemptEnded
    task_speculated: TaskSpeculated
    commit_started: CommitStarted
    commit_finished: CommitFinished
    container_changed: ContainerChanged
    node_changed: NodeChanged
    waiting: Waiting
    attempt_returned: AttemptReturned
    event_sent: EventSent
    fault_injected: FaultInjected
    task_event_sent: TaskEventSent
    def __init__(self, time: _Optional[float] = ..., dag: _Optional[int] = ..., master_started: _Optional[_Union[MasterStarted, _Mapping]] = ..., master_finished: _Optional[_Union[MasterFinished, _Mapping]] = ..., dag_submitted: _Optional[_Union[DagSubmitted, _Mapping]] = ..., dag_started: _Optional[_Union[DagStarted, _Mapping]] = ..., dag_terminating: _Optional[_Union[DagTerminating, _Mapping]] = ..., dag_finished: _Optional[_Union[DagFinished, _Mapping]] = ..., vertex_configured: _Optional[_Union[VertexConfigured, _Mapping]] = ..., vertex_changed: _Optional[_Union[VertexChanged, _Mapping]] = ..., edge_partitioned: _Optional[_Union[EdgePartitioned, _Mapping]] = ..., edge_routed: _Optional[_Union[EdgeRouted, _Mapping]] = ..., tasks_released: _Optional[_Union[TasksReleased, _Mapping]] = ..., attempt_started: _Optional[_Union[AttemptStarted, _Mapping]] = ..., attempt_ended: _Optional[_Union[AttemptEnded, _Mapping]] = ..., task_speculated: _Optional[_Union[TaskSpeculated, _Mapping]] = ..., commit_started: _Optional[_Union[CommitStarted, _Mapping]] = ..., commit_finished: _Optional[_Union[CommitFinished, _Mapping]] = ..., container_changed: _Optional[_Union[ContainerChanged, _Mapping]] = ..., node_changed: _Optional[_Union[NodeChanged, _Mapping]] = ..., waiting: _Optional[_Union[Waiting, _Mapping]] = ..., attempt_returned: _Optional[_Union[AttemptReturned, _Mapping]] = ..., event_sent: _Optional[_Union[EventSent, _Mapping]] = ..., fault_injected: _Optional[_Union[FaultInjected, _Mapping]] = ..., task_event_sent: _Optional[_Union[TaskEventSent, _Mapping]] = ...) -> None: ...

class AttemptId(_message.Message):
    __slots__ = ("vertex", "task", "number")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    task: int
    number: int
    def __init__(self, vertex: _Optional[int] = ..., task: _Optional[int] = ..., number: _Optional[int] = ...) -> None: ...

class MasterStarted(_message.Message):
    __slots__ = ("app_id", "name", "epoch", "node", "pid", "container")
    APP_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    app_id: str
    name: str
    epoch: int
    node: str
    pid: int
    container: str
    def __init__(self, app_id: _Optional[str] = ..., name: _Optional[str] = ..., epoch: _Optional[int] = ..., node: _Optional[str] = ..., pid: _Optional[int] = ..., container: _Optional[str] = ...) -> None: ...

class MasterFinished(_message.Message):
    __slots__ = ("state", "diagnostics")
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    state: State
    diagnostics: str
    def __init__(self, state: _Optional[_Union[State, str]] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class DagSubmitted(_message.Message):
    __slots__ = ("plan",)
    PLAN_FIELD_NUMBER: _ClassVar[int]
    plan: _plan_pb2.DagPlan
    def __init__(self, plan: _Optional[_Union[_plan_pb2.DagPlan, _Mapping]] = ...) -> None: ...

class DagStarted(_message.Message):
    __slots__ = ("held_containers",)
    HELD_CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    held_containers: int
    def __init__(self, held_containers: _Optional[int] = ...) -> None: ...

class DagTerminating(_message.Message):
    __slots__ = ("cause", "diagnostics", "vertex")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    cause: Cause
    diagnostics: str
    vertex: int
    def __init__(self, cause: _Optional[_Union[Cause, str]] = ..., diagnostics: _Optional[str] = ..., vertex: _Optional[int] = ...) -> None: ...

class DagFinished(_message.Message):
    __slots__ = ("state", "cause", "diagnostics")
    STATE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    state: State
    cause: Cause
    diagnostics: str
    def __init__(self, state: _Optional[_Union[State, str]] = ..., cause: _Optional[_Union[Cause, str]] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class TaskSplits(_message.Message):
    __slots__ = ("splits", "description", "hosts", "size_bytes")
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    splits: _plan_pb2.Blob
    description: str
    hosts: _containers.RepeatedScalarFieldContainer[str]
    size_bytes: int
    def __init__(self, splits: _Optional[_Union[_plan_pb2.Blob, _Mapping]] = ..., description: _Optional[str] = ..., hosts: _Optional[_Iterable[str]] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class SourceSplits(_message.Message):
    __slots__ = ("tasks",)
    TASKS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskSplits]
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskSplits, _Mapping]]] = ...) -> None: ...

class VertexConfigured(_message.Message):
    __slots__ = ("vertex", "parallelism", "sources")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    PARALLELISM_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    parallelism: int
    sources: _containers.RepeatedCompositeFieldContainer[SourceSplits]
    def __init__(self, vertex: _Optional[int] = ..., parallelism: _Optional[int] = ..., sources: _Optional[_Iterable[_Union[SourceSplits, _Mapping]]] = ...) -> None: ...

class VertexChanged(_message.Message):
    __slots__ = ("vertex", "state", "cause")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    state: State
    cause: Cause
    def __init__(self, vertex: _Optional[int] = ..., state: _Optional[_Union[State, str]] = ..., cause: _Optional[_Union[Cause, str]] = ...) -> None: ...

class EdgePartitioned(_message.Message):
    __slots__ = ("edge", "partitions")
    EDGE_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    edge: int
    partitions: int
    def __init__(self, edge: _Optional[int] = ..., partitions: _Optional[int] = ...) -> None: ...

class Read(_message.Message):
    __slots__ = ("first_source", "end_source", "first_partition", "end_partition")
    FIRST_SOURCE_FIELD_NUMBER: _ClassVar[int]
    END_SOURCE_FIELD_NUMBER: _ClassVar[int]
    FIRST_PARTITION_FIELD_NUMBER: _ClassVar[int]
    END_PARTITION_FIELD_NUMBER: _ClassVar[int]
    first_source: int
    end_source: int
    first_partition: int
    end_partition: int
    def __init__(self, first_source: _Optional[int] = ..., end_source: _Optional[int] = ..., first_partition: _Optional[int] = ..., end_partition: _Optional[int] = ...) -> None: ...

class Route(_message.Message):
    __slots__ = ("reads",)
    READS_FIELD_NUMBER: _ClassVar[int]
    reads: _containers.RepeatedCompositeFieldContainer[Read]
    def __init__(self, reads: _Optional[_Iterable[_Union[Read, _Mapping]]] = ...) -> None: ...

class EdgeRouted(_message.Message):
    __slots__ = ("edge", "routes")
    EDGE_FIELD_NUMBER: _ClassVar[int]
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    edge: int
    routes: _containers.RepeatedCompositeFieldContainer[Route]
    def __init__(self, edge: _Optional[int] = ..., routes: _Optional[_Iterable[_Union[Route, _Mapping]]] = ...) -> None: ...

class TasksReleased(_message.Message):
    __slots__ = ("vertex", "tasks")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    tasks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, vertex: _Optional[int] = ..., tasks: _Optional[_Iterable[int]] = ...) -> None: ...

class TaskSpeculated(_message.Message):
    __slots__ = ("vertex", "task")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    task: int
    def __init__(self, vertex: _Optional[int] = ..., task: _Optional[int] = ...) -> None: ...

class AttemptStarted(_message.Message):
    __slots__ = ("id", "container", "node", "pid", "locality")
    ID_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    LOCALITY_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    container: str
    node: str
    pid: int
    locality: Locality
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ..., container: _Optional[str] = ..., node: _Optional[str] = ..., pid: _Optional[int] = ..., locality: _Optional[_Union[Locality, str]] = ...) -> None: ...

class AttemptReturned(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ...) -> None: ...

class EventSent(_message.Message):
    __slots__ = ("id", "vertex", "source", "payload")
    ID_FIELD_NUMBER: _ClassVar[int]
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    vertex: str
    source: str
    payload: bytes
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ..., vertex: _Optional[str] = ..., source: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class TaskEventSent(_message.Message):
    __slots__ = ("vertex", "task", "payload")
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    vertex: int
    task: int
    payload: bytes
    def __init__(self, vertex: _Optional[int] = ..., task: _Optional[int] = ..., payload: _Optional[bytes] = ...) -> None: ...

class OutputReport(_message.Message):
    __slots__ = ("payload", "size_bytes", "partition_bytes", "digest", "records")
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PARTITION_BYTES_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    payload: bytes
    size_bytes: int
    partition_bytes: _containers.RepeatedScalarFieldContainer[int]
    digest: bytes
    records: int
    def __init__(self, payload: _Optional[bytes] = ..., size_bytes: _Optional[int] = ..., partition_bytes: _Optional[_Iterable[int]] = ..., digest: _Optional[bytes] = ..., records: _Optional[int] = ...) -> None: ...

class AttemptEnded(_message.Message):
    __slots__ = ("id", "state", "cause", "diagnostics", "fatal", "counters", "outputs", "run_seconds", "began_at", "input_wait_seconds")
    class CountersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    FATAL_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    RUN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    BEGAN_AT_FIELD_NUMBER: _ClassVar[int]
    INPUT_WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    state: State
    cause: Cause
    diagnostics: str
    fatal: bool
    counters: _containers.ScalarMap[str, int]
    outputs: _containers.RepeatedCompositeFieldContainer[OutputReport]
    run_seconds: float
    began_at: float
    input_wait_seconds: float
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ..., state: _Optional[_Union[State, str]] = ..., cause: _Optional[_Union[Cause, str]] = ..., diagnostics: _Optional[str] = ..., fatal: bool = ..., counters: _Optional[_Mapping[str, int]] = ..., outputs: _Optional[_Iterable[_Union[OutputReport, _Mapping]]] = ..., run_seconds: _Optional[float] = ..., began_at: _Optional[float] = ..., input_wait_seconds: _Optional[float] = ...) -> None: ...

class CommitStarted(_message.Message):
    __slots__ = ("sink",)
    SINK_FIELD_NUMBER: _ClassVar[int]
    sink: int
    def __init__(self, sink: _Optional[int] = ...) -> None: ...

class CommitFinished(_message.Message):
    __slots__ = ("sink", "result")
    SINK_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    sink: int
    result: _plan_pb2.Blob
    def __init__(self, sink: _Optional[int] = ..., result: _Optional[_Union[_plan_pb2.Blob, _Mapping]] = ...) -> None: ...

class ContainerChanged(_message.Message):
    __slots__ = ("container", "node", "change", "diagnostics")
    class Change(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ALLOCATED: _ClassVar[ContainerChanged.Change]
        LAUNCHED: _ClassVar[ContainerChanged.Change]
        RELEASED: _ClassVar[ContainerChanged.Change]
        EXITED: _ClassVar[ContainerChanged.Change]
    ALLOCATED: ContainerChanged.Change
    LAUNCHED: ContainerChanged.Change
    RELEASED: ContainerChanged.Change
    EXITED: ContainerChanged.Change
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    container: str
    node: str
    change: ContainerChanged.Change
    diagnostics: str
    def __init__(self, container: _Optional[str] = ..., node: _Optional[str] = ..., change: _Optional[_Union[ContainerChanged.Change, str]] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class NodeChanged(_message.Message):
    __slots__ = ("node", "rack", "change")
    class Change(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        JOINED: _ClassVar[NodeChanged.Change]
        LOST: _ClassVar[NodeChanged.Change]
        BLACKLISTED: _ClassVar[NodeChanged.Change]
    JOINED: NodeChanged.Change
    LOST: NodeChanged.Change
    BLACKLISTED: NodeChanged.Change
    NODE_FIELD_NUMBER: _ClassVar[int]
    RACK_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    node: str
    rack: str
    change: NodeChanged.Change
    def __init__(self, node: _Optional[str] = ..., rack: _Optional[str] = ..., change: _Optional[_Union[NodeChanged.Change, str]] = ...) -> None: ...

class Waiting(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class FaultInjected(_message.Message):
    __slots__ = ("fault", "description", "nodes", "pid", "id")
    FAULT_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    fault: int
    description: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    pid: int
    id: AttemptId
    def __init__(self, fault: _Optional[int] = ..., description: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., pid: _Optional[int] = ..., id: _Optional[_Union[AttemptId, _Mapping]] = ...) -> None: ...
