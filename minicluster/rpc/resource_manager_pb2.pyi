from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Resources(_message.Message):
    __slots__ = ("memory_mb", "vcores")
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    VCORES_FIELD_NUMBER: _ClassVar[int]
    memory_mb: int
    vcores: int
    def __init__(self, memory_mb: _Optional[int] = ..., vcores: _Optional[int] = ...) -> None: ...

class LocalResource(_message.Message):
    __slots__ = ("path", "digest", "use")
    class Use(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WORK_DIR: _ClassVar[LocalResource.Use]
        PYTHON_PATH: _ClassVar[LocalResource.Use]
    WORK_DIR: LocalResource.Use
    PYTHON_PATH: LocalResource.Use
    PATH_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    path: str
    digest: str
    use: LocalResource.Use
    def __init__(self, path: _Optional[str] = ..., digest: _Optional[str] = ..., use: _Optional[_Union[LocalResource.Use, str]] = ...) -> None: ...

class LaunchSpec(_message.Message):
    __slots__ = ("entry", "payload", "env", "resources", "preload", "spawn", "services", "silence_limit_ms")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    PRELOAD_FIELD_NUMBER: _ClassVar[int]
    SPAWN_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    SILENCE_LIMIT_MS_FIELD_NUMBER: _ClassVar[int]
    entry: str
    payload: bytes
    env: _containers.ScalarMap[str, str]
    resources: _containers.RepeatedCompositeFieldContainer[LocalResource]
    preload: _containers.RepeatedScalarFieldContainer[str]
    spawn: bool
    services: _containers.RepeatedScalarFieldContainer[str]
    silence_limit_ms: int
    def __init__(self, entry: _Optional[str] = ..., payload: _Optional[bytes] = ..., env: _Optional[_Mapping[str, str]] = ..., resources: _Optional[_Iterable[_Union[LocalResource, _Mapping]]] = ..., preload: _Optional[_Iterable[str]] = ..., spawn: bool = ..., services: _Optional[_Iterable[str]] = ..., silence_limit_ms: _Optional[int] = ...) -> None: ...

class NodeReport(_message.Message):
    __slots__ = ("id", "rack", "state", "pid", "capacity", "used", "services", "containers")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NEW: _ClassVar[NodeReport.State]
        RUNNING: _ClassVar[NodeReport.State]
        LOST: _ClassVar[NodeReport.State]
    NEW: NodeReport.State
    RUNNING: NodeReport.State
    LOST: NodeReport.State
    class ServicesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    RACK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    id: str
    rack: str
    state: NodeReport.State
    pid: int
    capacity: Resources
    used: Resources
    services: _containers.ScalarMap[str, str]
    containers: int
    def __init__(self, id: _Optional[str] = ..., rack: _Optional[str] = ..., state: _Optional[_Union[NodeReport.State, str]] = ..., pid: _Optional[int] = ..., capacity: _Optional[_Union[Resources, _Mapping]] = ..., used: _Optional[_Union[Resources, _Mapping]] = ..., services: _Optional[_Mapping[str, str]] = ..., containers: _Optional[int] = ...) -> None: ...

class DescribeClusterRequest(_message.Message):
    __slots__ = ("wait_for_nodes",)
    WAIT_FOR_NODES_FIELD_NUMBER: _ClassVar[int]
    wait_for_nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, wait_for_nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class ClusterReport(_message.Message):
    __slots__ = ("nodes", "conf_json", "pid")
    NODES_FIELD_NUMBER: _ClassVar[int]
    CONF_JSON_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeReport]
    conf_json: str
    pid: int
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeReport, _Mapping]]] = ..., conf_json: _Optional[str] = ..., pid: _Optional[int] = ...) -> None: ...

class ApplicationSpec(_message.Message):
    __slots__ = ("name", "master", "master_resources", "task_resources", "max_attempts", "request_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MASTER_FIELD_NUMBER: _ClassVar[int]
    MASTER_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    TASK_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    master: LaunchSpec
    master_resources: Resources
    task_resources: Resources
    max_attempts: int
    request_id: str
    def __init__(self, name: _Optional[str] = ..., master: _Optional[_Union[LaunchSpec, _Mapping]] = ..., master_resources: _Optional[_Union[Resources, _Mapping]] = ..., task_resources: _Optional[_Union[Resources, _Mapping]] = ..., max_attempts: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class ApplicationRef(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ApplicationReport(_message.Message):
    __slots__ = ("id", "name", "state", "diagnostics", "epoch", "master_address", "master_node", "master_pid", "staging_dir", "history_dir", "submitted_at", "finished_at", "used", "master_container")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACCEPTED: _ClassVar[ApplicationReport.State]
        RUNNING: _ClassVar[ApplicationReport.State]
        SUCCEEDED: _ClassVar[ApplicationReport.State]
        FAILED: _ClassVar[ApplicationReport.State]
        KILLED: _ClassVar[ApplicationReport.State]
    ACCEPTED: ApplicationReport.State
    RUNNING: ApplicationReport.State
    SUCCEEDED: ApplicationReport.State
    FAILED: ApplicationReport.State
    KILLED: ApplicationReport.State
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    MASTER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    MASTER_NODE_FIELD_NUMBER: _ClassVar[int]
    MASTER_PID_FIELD_NUMBER: _ClassVar[int]
    STAGING_DIR_FIELD_NUMBER: _ClassVar[int]
    HISTORY_DIR_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    MASTER_CONTAINER_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    state: ApplicationReport.State
    diagnostics: str
    epoch: int
    master_address: str
    master_node: str
    master_pid: int
    staging_dir: str
    history_dir: str
    submitted_at: float
    finished_at: float
    used: Resources
    master_container: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., state: _Optional[_Union[ApplicationReport.State, str]] = ..., diagnostics: _Optional[str] = ..., epoch: _Optional[int] = ..., master_address: _Optional[str] = ..., master_node: _Optional[str] = ..., master_pid: _Optional[int] = ..., staging_dir: _Optional[str] = ..., history_dir: _Optional[str] = ..., submitted_at: _Optional[float] = ..., finished_at: _Optional[float] = ..., used: _Optional[_Union[Resources, _Mapping]] = ..., master_container: _Optional[str] = ...) -> None: ...

class ListApplicationsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ApplicationList(_message.Message):
    __slots__ = ("applications",)
    APPLICATIONS_FIELD_NUMBER: _ClassVar[int]
    applications: _containers.RepeatedCompositeFieldContainer[ApplicationReport]
    def __init__(self, applications: _Optional[_Iterable[_Union[ApplicationReport, _Mapping]]] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("id", "priority", "resources", "preferred_nodes", "avoided_nodes")
    ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    PREFERRED_NODES_FIELD_NUMBER: _ClassVar[int]
    AVOIDED_NODES_FIELD_NUMBER: _ClassVar[int]
    id: int
    priority: int
    resources: Resources
    preferred_nodes: _containers.RepeatedScalarFieldContainer[str]
    avoided_nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[int] = ..., priority: _Optional[int] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., preferred_nodes: _Optional[_Iterable[str]] = ..., avoided_nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class RefusedAsk(_message.Message):
    __slots__ = ("ask", "diagnostics")
    ASK_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    ask: int
    diagnostics: str
    def __init__(self, ask: _Optional[int] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class Allocation(_message.Message):
    __slots__ = ("ask", "container", "node", "resources")
    ASK_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    ask: int
    container: str
    node: str
    resources: Resources
    def __init__(self, ask: _Optional[int] = ..., container: _Optional[str] = ..., node: _Optional[str] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ...) -> None: ...

class Launch(_message.Message):
    __slots__ = ("container", "spec")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    container: str
    spec: LaunchSpec
    def __init__(self, container: _Optional[str] = ..., spec: _Optional[_Union[LaunchSpec, _Mapping]] = ...) -> None: ...

class ContainerExit(_message.Message):
    __slots__ = ("container", "reason", "exit_code", "diagnostics")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        EXITED: _ClassVar[ContainerExit.Reason]
        STOPPED: _ClassVar[ContainerExit.Reason]
        LAUNCH_FAILED: _ClassVar[ContainerExit.Reason]
        OVER_MEMORY: _ClassVar[ContainerExit.Reason]
        NODE_LOST: _ClassVar[ContainerExit.Reason]
        SILENT: _ClassVar[ContainerExit.Reason]
    EXITED: ContainerExit.Reason
    STOPPED: ContainerExit.Reason
    LAUNCH_FAILED: ContainerExit.Reason
    OVER_MEMORY: ContainerExit.Reason
    NODE_LOST: ContainerExit.Reason
    SILENT: ContainerExit.Reason
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    container: str
    reason: ContainerExit.Reason
    exit_code: int
    diagnostics: str
    def __init__(self, container: _Optional[str] = ..., reason: _Optional[_Union[ContainerExit.Reason, str]] = ..., exit_code: _Optional[int] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class Finish(_message.Message):
    __slots__ = ("state", "diagnostics")
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    state: ApplicationReport.State
    diagnostics: str
    def __init__(self, state: _Optional[_Union[ApplicationReport.State, str]] = ..., diagnostics: _Optional[str] = ...) -> None: ...

class Resumption(_message.Message):
    __slots__ = ("containers",)
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    containers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, containers: _Optional[_Iterable[str]] = ...) -> None: ...

class FromMaster(_message.Message):
    __slots__ = ("register_address", "asks", "cancelled_asks", "launches", "releases", "finish", "resumption")
    REGISTER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ASKS_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_ASKS_FIELD_NUMBER: _ClassVar[int]
    LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    RESUMPTION_FIELD_NUMBER: _ClassVar[int]
    register_address: str
    asks: _containers.RepeatedCompositeFieldContainer[Ask]
    cancelled_asks: _containers.RepeatedScalarFieldContainer[int]
    launches: _containers.RepeatedCompositeFieldContainer[Launch]
    releases: _containers.RepeatedScalarFieldContainer[str]
    finish: Finish
    resumption: Resumption
    def __init__(self, register_address: _Optional[str] = ..., asks: _Optional[_Iterable[_Union[Ask, _Mapping]]] = ..., cancelled_asks: _Optional[_Iterable[int]] = ..., launches: _Optional[_Iterable[_Union[Launch, _Mapping]]] = ..., releases: _Optional[_Iterable[str]] = ..., finish: _Optional[_Union[Finish, _Mapping]] = ..., resumption: _Optional[_Union[Resumption, _Mapping]] = ...) -> None: ...

class Headroom(_message.Message):
    __slots__ = ("contended", "waiting_reason", "blocked")
    CONTENDED_FIELD_NUMBER: _ClassVar[int]
    WAITING_REASON_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_FIELD_NUMBER: _ClassVar[int]
    contended: bool
    waiting_reason: str
    blocked: bool
    def __init__(self, contended: bool = ..., waiting_reason: _Optional[str] = ..., blocked: bool = ...) -> None: ...

class ToMaster(_message.Message):
    __slots__ = ("nodes", "allocations", "exits", "headroom", "refusals")
    NODES_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    EXITS_FIELD_NUMBER: _ClassVar[int]
    HEADROOM_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeReport]
    allocations: _containers.RepeatedCompositeFieldContainer[Allocation]
    exits: _containers.RepeatedCompositeFieldContainer[ContainerExit]
    headroom: Headroom
    refusals: _containers.RepeatedCompositeFieldContainer[RefusedAsk]
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeReport, _Mapping]]] = ..., allocations: _Optional[_Iterable[_Union[Allocation, _Mapping]]] = ..., exits: _Optional[_Iterable[_Union[ContainerExit, _Mapping]]] = ..., headroom: _Optional[_Union[Headroom, _Mapping]] = ..., refusals: _Optional[_Iterable[_Union[RefusedAsk, _Mapping]]] = ...) -> None: ...

class StartContainer(_message.Message):
    __slots__ = ("container", "application", "epoch", "resources", "spec", "app_secret", "staging_dir", "history_dir")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    APPLICATION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    APP_SECRET_FIELD_NUMBER: _ClassVar[int]
    STAGING_DIR_FIELD_NUMBER: _ClassVar[int]
    HISTORY_DIR_FIELD_NUMBER: _ClassVar[int]
    container: str
    application: str
    epoch: int
    resources: Resources
    spec: LaunchSpec
    app_secret: str
    staging_dir: str
    history_dir: str
    def __init__(self, container: _Optional[str] = ..., application: _Optional[str] = ..., epoch: _Optional[int] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., spec: _Optional[_Union[LaunchSpec, _Mapping]] = ..., app_secret: _Optional[str] = ..., staging_dir: _Optional[str] = ..., history_dir: _Optional[str] = ...) -> None: ...

class ContainerStart(_message.Message):
    __slots__ = ("container", "pid")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    container: str
    pid: int
    def __init__(self, container: _Optional[str] = ..., pid: _Optional[int] = ...) -> None: ...

class HeldContainer(_message.Message):
    __slots__ = ("container", "application", "epoch", "resources", "pid")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    APPLICATION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    container: str
    application: str
    epoch: int
    resources: Resources
    pid: int
    def __init__(self, container: _Optional[str] = ..., application: _Optional[str] = ..., epoch: _Optional[int] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., pid: _Optional[int] = ...) -> None: ...

class FromNode(_message.Message):
    __slots__ = ("register", "exits", "starts", "cleared_applications", "held_containers", "held_applications")
    REGISTER_FIELD_NUMBER: _ClassVar[int]
    EXITS_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    CLEARED_APPLICATIONS_FIELD_NUMBER: _ClassVar[int]
    HELD_CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    HELD_APPLICATIONS_FIELD_NUMBER: _ClassVar[int]
    register: NodeReport
    exits: _containers.RepeatedCompositeFieldContainer[ContainerExit]
    starts: _containers.RepeatedCompositeFieldContainer[ContainerStart]
    cleared_applications: _containers.RepeatedScalarFieldContainer[str]
    held_containers: _containers.RepeatedCompositeFieldContainer[HeldContainer]
    held_applications: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, register: _Optional[_Union[NodeReport, _Mapping]] = ..., exits: _Optional[_Iterable[_Union[ContainerExit, _Mapping]]] = ..., starts: _Optional[_Iterable[_Union[ContainerStart, _Mapping]]] = ..., cleared_applications: _Optional[_Iterable[str]] = ..., held_containers: _Optional[_Iterable[_Union[HeldContainer, _Mapping]]] = ..., held_applications: _Optional[_Iterable[str]] = ...) -> None: ...

class ToNode(_message.Message):
    __slots__ = ("starts", "stops", "ended_applications")
    STARTS_FIELD_NUMBER: _ClassVar[int]
    STOPS_FIELD_NUMBER: _ClassVar[int]
    ENDED_APPLICATIONS_FIELD_NUMBER: _ClassVar[int]
    starts: _containers.RepeatedCompositeFieldContainer[StartContainer]
    stops: _containers.RepeatedScalarFieldContainer[str]
    ended_applications: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, starts: _Optional[_Iterable[_Union[StartContainer, _Mapping]]] = ..., stops: _Optional[_Iterable[str]] = ..., ended_applications: _Optional[_Iterable[str]] = ...) -> None: ...

class SavedApplication(_message.Message):
    __slots__ = ("spec", "report", "ending", "failures", "containers_reserved")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    CONTAINERS_RESERVED_FIELD_NUMBER: _ClassVar[int]
    spec: ApplicationSpec
    report: ApplicationReport
    ending: Finish
    failures: _containers.RepeatedScalarFieldContainer[str]
    containers_reserved: int
    def __init__(self, spec: _Optional[_Union[ApplicationSpec, _Mapping]] = ..., report: _Optional[_Union[ApplicationReport, _Mapping]] = ..., ending: _Optional[_Union[Finish, _Mapping]] = ..., failures: _Optional[_Iterable[str]] = ..., containers_reserved: _Optional[int] = ...) -> None: ...
