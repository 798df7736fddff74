from minicluster.rpc import journal_pb2 as _journal_pb2
from minicluster.rpc import plan_pb2 as _plan_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ContainerSpec(_message.Message):
    __slots__ = ("master_address",)
    MASTER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    master_address: str
    def __init__(self, master_address: _Optional[str] = ...) -> None: ...

class InputSpec(_message.Message):
    __slots__ = ("name", "input", "source_tasks", "partitions")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_TASKS_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: _plan_pb2.Blob
    source_tasks: int
    partitions: int
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[_plan_pb2.Blob, _Mapping]] = ..., source_tasks: _Optional[int] = ..., partitions: _Optional[int] = ...) -> None: ...

class OutputSpec(_message.Message):
    __slots__ = ("name", "output", "edge", "partitions", "shared")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    EDGE_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    name: str
    output: _plan_pb2.Blob
    edge: int
    partitions: int
    shared: bool
    def __init__(self, name: _Optional[str] = ..., output: _Optional[_Union[_plan_pb2.Blob, _Mapping]] = ..., edge: _Optional[int] = ..., partitions: _Optional[int] = ..., shared: bool = ...) -> None: ...

class VertexSpec(_message.Message):
    __slots__ = ("dag", "vertex", "name", "parallelism", "processor", "conf_json", "env", "sources", "inputs", "outputs")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DAG_FIELD_NUMBER: _ClassVar[int]
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARALLELISM_FIELD_NUMBER: _ClassVar[int]
    PROCESSOR_FIELD_NUMBER: _ClassVar[int]
    CONF_JSON_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    dag: int
    vertex: int
    name: str
    parallelism: int
    processor: _plan_pb2.Blob
    conf_json: str
    env: _containers.ScalarMap[str, str]
    sources: _containers.RepeatedCompositeFieldContainer[InputSpec]
    inputs: _containers.RepeatedCompositeFieldContainer[InputSpec]
    outputs: _containers.RepeatedCompositeFieldContainer[OutputSpec]
    def __init__(self, dag: _Optional[int] = ..., vertex: _Optional[int] = ..., name: _Optional[str] = ..., parallelism: _Optional[int] = ..., processor: _Optional[_Union[_plan_pb2.Blob, _Mapping]] = ..., conf_json: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., sources: _Optional[_Iterable[_Union[InputSpec, _Mapping]]] = ..., inputs: _Optional[_Iterable[_Union[InputSpec, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[OutputSpec, _Mapping]]] = ...) -> None: ...

class ArmedFault(_message.Message):
    __slots__ = ("index", "fault")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    index: int
    fault: _plan_pb2.FaultPlan
    def __init__(self, index: _Optional[int] = ..., fault: _Optional[_Union[_plan_pb2.FaultPlan, _Mapping]] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("dag", "id", "splits", "routes", "faults")
    DAG_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    dag: int
    id: _journal_pb2.AttemptId
    splits: _containers.RepeatedCompositeFieldContainer[_journal_pb2.TaskSplits]
    routes: _containers.RepeatedCompositeFieldContainer[_journal_pb2.Route]
    faults: _containers.RepeatedCompositeFieldContainer[ArmedFault]
    def __init__(self, dag: _Optional[int] = ..., id: _Optional[_Union[_journal_pb2.AttemptId, _Mapping]] = ..., splits: _Optional[_Iterable[_Union[_journal_pb2.TaskSplits, _Mapping]]] = ..., routes: _Optional[_Iterable[_Union[_journal_pb2.Route, _Mapping]]] = ..., faults: _Optional[_Iterable[_Union[ArmedFault, _Mapping]]] = ...) -> None: ...

class SourceOutput(_message.Message):
    __slots__ = ("source", "attempt", "node", "payload", "retracted")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    RETRACTED_FIELD_NUMBER: _ClassVar[int]
    source: int
    attempt: int
    node: str
    payload: bytes
    retracted: bool
    def __init__(self, source: _Optional[int] = ..., attempt: _Optional[int] = ..., node: _Optional[str] = ..., payload: _Optional[bytes] = ..., retracted: bool = ...) -> None: ...

class InputUpdate(_message.Message):
    __slots__ = ("id", "input", "outputs", "source_offset", "slot")
    ID_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_OFFSET_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    id: _journal_pb2.AttemptId
    input: int
    outputs: _containers.RepeatedCompositeFieldContainer[SourceOutput]
    source_offset: int
    slot: int
    def __init__(self, id: _Optional[_Union[_journal_pb2.AttemptId, _Mapping]] = ..., input: _Optional[int] = ..., outputs: _Optional[_Iterable[_Union[SourceOutput, _Mapping]]] = ..., source_offset: _Optional[int] = ..., slot: _Optional[int] = ...) -> None: ...

class ProcessorEvent(_message.Message):
    __slots__ = ("id", "payload")
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    id: _journal_pb2.AttemptId
    payload: bytes
    def __init__(self, id: _Optional[_Union[_journal_pb2.AttemptId, _Mapping]] = ..., payload: _Optional[bytes] = ...) -> None: ...

class ToContainer(_message.Message):
    __slots__ = ("vertices", "assignments", "updates", "events", "reclaim", "finished_dag", "code_archives", "event_receivers")
    VERTICES_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    RECLAIM_FIELD_NUMBER: _ClassVar[int]
    FINISHED_DAG_FIELD_NUMBER: _ClassVar[int]
    CODE_ARCHIVES_FIELD_NUMBER: _ClassVar[int]
    EVENT_RECEIVERS_FIELD_NUMBER: _ClassVar[int]
    vertices: _containers.RepeatedCompositeFieldContainer[VertexSpec]
    assignments: _containers.RepeatedCompositeFieldContainer[Assignment]
    updates: _containers.RepeatedCompositeFieldContainer[InputUpdate]
    events: _containers.RepeatedCompositeFieldContainer[ProcessorEvent]
    reclaim: bool
    finished_dag: int
    code_archives: _containers.RepeatedScalarFieldContainer[str]
    event_receivers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, vertices: _Optional[_Iterable[_Union[VertexSpec, _Mapping]]] = ..., assignments: _Optional[_Iterable[_Union[Assignment, _Mapping]]] = ..., updates: _Optional[_Iterable[_Union[InputUpdate, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[ProcessorEvent, _Mapping]]] = ..., reclaim: bool = ..., finished_dag: _Optional[int] = ..., code_archives: _Optional[_Iterable[str]] = ..., event_receivers: _Optional[_Iterable[str]] = ...) -> None: ...

class ReadError(_message.Message):
    __slots__ = ("id", "input", "source", "source_attempt", "damaged", "message")
    ID_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    id: _journal_pb2.AttemptId
    input: int
    source: int
    source_attempt: int
    damaged: bool
    message: str
    def __init__(self, id: _Optional[_Union[_journal_pb2.AttemptId, _Mapping]] = ..., input: _Optional[int] = ..., source: _Optional[int] = ..., source_attempt: _Optional[int] = ..., damaged: bool = ..., message: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("id", "fraction")
    ID_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    id: _journal_pb2.AttemptId
    fraction: float
    def __init__(self, id: _Optional[_Union[_journal_pb2.AttemptId, _Mapping]] = ..., fraction: _Optional[float] = ...) -> None: ...

class FromContainer(_message.Message):
    __slots__ = ("pid", "ended", "returned", "read_errors", "progress", "events", "faults")
    PID_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    RETURNED_FIELD_NUMBER: _ClassVar[int]
    READ_ERRORS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    pid: int
    ended: _containers.RepeatedCompositeFieldContainer[_journal_pb2.AttemptEnded]
    returned: _containers.RepeatedCompositeFieldContainer[_journal_pb2.AttemptId]
    read_errors: _containers.RepeatedCompositeFieldContainer[ReadError]
    progress: _containers.RepeatedCompositeFieldContainer[Progress]
    events: _containers.RepeatedCompositeFieldContainer[_journal_pb2.EventSent]
    faults: _containers.RepeatedCompositeFieldContainer[_journal_pb2.FaultInjected]
    def __init__(self, pid: _Optional[int] = ..., ended: _Optional[_Iterable[_Union[_journal_pb2.AttemptEnded, _Mapping]]] = ..., returned: _Optional[_Iterable[_Union[_journal_pb2.AttemptId, _Mapping]]] = ..., read_errors: _Optional[_Iterable[_Union[ReadError, _Mapping]]] = ..., progress: _Optional[_Iterable[_Union[Progress, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[_journal_pb2.EventSent, _Mapping]]] = ..., faults: _Optional[_Iterable[_Union[_journal_pb2.FaultInjected, _Mapping]]] = ...) -> None: ...
