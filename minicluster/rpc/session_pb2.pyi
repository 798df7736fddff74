from minicluster.rpc import plan_pb2 as _plan_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MasterSpec(_message.Message):
    __slots__ = ("name", "conf_json")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONF_JSON_FIELD_NUMBER: _ClassVar[int]
    name: str
    conf_json: str
    def __init__(self, name: _Optional[str] = ..., conf_json: _Optional[str] = ...) -> None: ...

class Submit(_message.Message):
    __slots__ = ("dag", "plan")
    DAG_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    dag: int
    plan: _plan_pb2.DagPlan
    def __init__(self, dag: _Optional[int] = ..., plan: _Optional[_Union[_plan_pb2.DagPlan, _Mapping]] = ...) -> None: ...

class Prewarm(_message.Message):
    __slots__ = ("containers",)
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    containers: int
    def __init__(self, containers: _Optional[int] = ...) -> None: ...

class FromClient(_message.Message):
    __slots__ = ("submit", "kill_dag", "prewarm", "shut_down")
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    KILL_DAG_FIELD_NUMBER: _ClassVar[int]
    PREWARM_FIELD_NUMBER: _ClassVar[int]
    SHUT_DOWN_FIELD_NUMBER: _ClassVar[int]
    submit: Submit
    kill_dag: int
    prewarm: Prewarm
    shut_down: bool
    def __init__(self, submit: _Optional[_Union[Submit, _Mapping]] = ..., kill_dag: _Optional[int] = ..., prewarm: _Optional[_Union[Prewarm, _Mapping]] = ..., shut_down: bool = ...) -> None: ...

class DagRecords(_message.Message):
    __slots__ = ("dag", "restart", "records", "finished", "commits")
    DAG_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    COMMITS_FIELD_NUMBER: _ClassVar[int]
    dag: int
    restart: bool
    records: _containers.RepeatedScalarFieldContainer[bytes]
    finished: bool
    commits: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, dag: _Optional[int] = ..., restart: bool = ..., records: _Optional[_Iterable[bytes]] = ..., finished: bool = ..., commits: _Optional[_Iterable[bytes]] = ...) -> None: ...

class ToClient(_message.Message):
    __slots__ = ("records", "prewarmed")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    PREWARMED_FIELD_NUMBER: _ClassVar[int]
    records: DagRecords
    prewarmed: int
    def __init__(self, records: _Optional[_Union[DagRecords, _Mapping]] = ..., prewarmed: _Optional[int] = ...) -> None: ...
