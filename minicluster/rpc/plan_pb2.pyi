from minicluster.rpc import resource_manager_pb2 as _resource_manager_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Blob(_message.Message):
    __slots__ = ("inline", "path")
    INLINE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    inline: bytes
    path: str
    def __init__(self, inline: _Optional[bytes] = ..., path: _Optional[str] = ...) -> None: ...

class DagPlan(_message.Message):
    __slots__ = ("name", "conf_json", "vertices", "edges", "sinks", "resources", "faults")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONF_JSON_FIELD_NUMBER: _ClassVar[int]
    VERTICES_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    SINKS_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    conf_json: str
    vertices: _containers.RepeatedCompositeFieldContainer[VertexPlan]
    edges: _containers.RepeatedCompositeFieldContainer[EdgePlan]
    sinks: _containers.RepeatedCompositeFieldContainer[SinkPlan]
    resources: _containers.RepeatedCompositeFieldContainer[_resource_manager_pb2.LocalResource]
    faults: _containers.RepeatedCompositeFieldContainer[FaultPlan]
    def __init__(self, name: _Optional[str] = ..., conf_json: _Optional[str] = ..., vertices: _Optional[_Iterable[_Union[VertexPlan, _Mapping]]] = ..., edges: _Optional[_Iterable[_Union[EdgePlan, _Mapping]]] = ..., sinks: _Optional[_Iterable[_Union[SinkPlan, _Mapping]]] = ..., resources: _Optional[_Iterable[_Union[_resource_manager_pb2.LocalResource, _Mapping]]] = ..., faults: _Optional[_Iterable[_Union[FaultPlan, _Mapping]]] = ...) -> None: ...

class VertexPlan(_message.Message):
    __slots__ = ("name", "processor", "parallelism", "conf_json", "resources", "env", "hints", "manager", "sources", "inputs", "preload")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROCESSOR_FIELD_NUMBER: _ClassVar[int]
    PARALLELISM_FIELD_NUMBER: _ClassVar[int]
    CONF_JSON_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    HINTS_FIELD_NUMBER: _ClassVar[int]
    MANAGER_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    PRELOAD_FIELD_NUMBER: _ClassVar[int]
    name: str
    processor: Blob
    parallelism: int
    conf_json: str
    resources: _resource_manager_pb2.Resources
    env: _containers.ScalarMap[str, str]
    hints: _containers.RepeatedCompositeFieldContainer[Hint]
    manager: Blob
    sources: _containers.RepeatedCompositeFieldContainer[SourcePlan]
    inputs: _containers.RepeatedCompositeFieldContainer[EdgeInputPlan]
    preload: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., processor: _Optional[_Union[Blob, _Mapping]] = ..., parallelism: _Optional[int] = ..., conf_json: _Optional[str] = ..., resources: _Optional[_Union[_resource_manager_pb2.Resources, _Mapping]] = ..., env: _Optional[_Mapping[str, str]] = ..., hints: _Optional[_Iterable[_Union[Hint, _Mapping]]] = ..., manager: _Optional[_Union[Blob, _Mapping]] = ..., sources: _Optional[_Iterable[_Union[SourcePlan, _Mapping]]] = ..., inputs: _Optional[_Iterable[_Union[EdgeInputPlan, _Mapping]]] = ..., preload: _Optional[_Iterable[str]] = ...) -> None: ...

class Hint(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class SourcePlan(_message.Message):
    __slots__ = ("name", "input", "initializer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    INITIALIZER_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: Blob
    initializer: Blob
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[Blob, _Mapping]] = ..., initializer: _Optional[_Union[Blob, _Mapping]] = ...) -> None: ...

class EdgeInputPlan(_message.Message):
    __slots__ = ("name", "input", "edges")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: Blob
    edges: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[Blob, _Mapping]] = ..., edges: _Optional[_Iterable[int]] = ...) -> None: ...

class EdgePlan(_message.Message):
    __slots__ = ("source", "destination", "movement", "concurrent", "output_name", "output", "manager", "ranged")
    class Movement(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SCATTER_GATHER: _ClassVar[EdgePlan.Movement]
        BROADCAST: _ClassVar[EdgePlan.Movement]
        ONE_TO_ONE: _ClassVar[EdgePlan.Movement]
        CUSTOM: _ClassVar[EdgePlan.Movement]
    SCATTER_GATHER: EdgePlan.Movement
    BROADCAST: EdgePlan.Movement
    ONE_TO_ONE: EdgePlan.Movement
    CUSTOM: EdgePlan.Movement
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    MOVEMENT_FIELD_NUMBER: _ClassVar[int]
    CONCURRENT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    MANAGER_FIELD_NUMBER: _ClassVar[int]
    RANGED_FIELD_NUMBER: _ClassVar[int]
    source: int
    destination: int
    movement: EdgePlan.Movement
    concurrent: bool
    output_name: str
    output: Blob
    manager: Blob
    ranged: bool
    def __init__(self, source: _Optional[int] = ..., destination: _Optional[int] = ..., movement: _Optional[_Union[EdgePlan.Movement, str]] = ..., concurrent: bool = ..., output_name: _Optional[str] = ..., output: _Optional[_Union[Blob, _Mapping]] = ..., manager: _Optional[_Union[Blob, _Mapping]] = ..., ranged: bool = ...) -> None: ...

class SinkPlan(_message.Message):
    __slots__ = ("name", "vertices", "output", "committer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERTICES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    COMMITTER_FIELD_NUMBER: _ClassVar[int]
    name: str
    vertices: _containers.RepeatedScalarFieldContainer[int]
    output: Blob
    committer: Blob
    def __init__(self, name: _Optional[str] = ..., vertices: _Optional[_Iterable[int]] = ..., output: _Optional[_Union[Blob, _Mapping]] = ..., committer: _Optional[_Union[Blob, _Mapping]] = ...) -> None: ...

class Place(_message.Message):
    __slots__ = ("node", "vertex", "number")
    NODE_FIELD_NUMBER: _ClassVar[int]
    VERTEX_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    node: str
    vertex: int
    number: int
    def __init__(self, node: _Optional[str] = ..., vertex: _Optional[int] = ..., number: _Optional[int] = ...) -> None: ...

class FaultPlan(_message.Message):
    __slots__ = ("kind", "description", "optional", "supervisor", "nodes", "after", "seconds", "victim", "attempts", "at_end")
    KIND_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    VICTIM_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    AT_END_FIELD_NUMBER: _ClassVar[int]
    kind: str
    description: str
    optional: bool
    supervisor: str
    nodes: _containers.RepeatedCompositeFieldContainer[Place]
    after: Place
    seconds: float
    victim: Place
    attempts: int
    at_end: bool
    def __init__(self, kind: _Optional[str] = ..., description: _Optional[str] = ..., optional: bool = ..., supervisor: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[Place, _Mapping]]] = ..., after: _Optional[_Union[Place, _Mapping]] = ..., seconds: _Optional[float] = ..., victim: _Optional[_Union[Place, _Mapping]] = ..., attempts: _Optional[int] = ..., at_end: bool = ...) -> None: ...
