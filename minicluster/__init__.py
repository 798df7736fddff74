"""A Tez-on-YARN-shaped cluster of real processes on one machine.

Each public name is imported when it is first used.
"""

# Not from `typing`, which takes longer to import than the rest of this file.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from am.plugins.input_ready import ImmediateStartVertexManager, InputReadyVertexManager
    from am.plugins.shuffle import FairShuffleVertexManager, ShuffleVertexManager
    from am.plugins.slow_start import RootInputVertexManager
    from minicluster.api.cartesian import CartesianProduct
    from minicluster.api.config import Config
    from minicluster.api.connectors import (
        CommitContext,
        InitializerContext,
        InputInitializer,
        OutputCommitter,
        Sink,
        Source,
        Split,
        SubmitContext,
        TaskOutput,
    )
    from minicluster.api.counters import Counters
    from minicluster.api.dag import DAG, Edge, Vertex, VertexGroup
    from minicluster.api.edges import (
        BatchPartitioner,
        Broadcast,
        CustomEdge,
        EdgeKind,
        OneToOne,
        RangePartitioner,
        ScatterGather,
    )
    from minicluster.api.errors import (
        ClusterUnreachable,
        DAGFailed,
        FatalError,
        InputNotFound,
        InvalidConfig,
        InvalidDAG,
        MiniClusterError,
        OutputExists,
        Refused,
        Unschedulable,
    )
    from minicluster.api.managers import (
        EdgeManager,
        EdgeManagerContext,
        EdgeShape,
        InEdge,
        VertexManager,
        VertexManagerContext,
    )
    from minicluster.api.ports import (
        EdgeInputContext,
        EdgeOutputContext,
        Feed,
        Input,
        Output,
        OutputReport,
        QueuedInput,
        Read,
        SinkContext,
        SourceContext,
        SourceOutput,
        TaskInfo,
    )
    from minicluster.api.processor import Context, Processor
    from minicluster.api.registry import Registry
    from minicluster.api.sinks import CollectSink, CsvSink, JsonLinesSink, ParquetSink, TextSink
    from minicluster.api.sources import (
        CsvSource,
        JsonLinesSource,
        ListSource,
        ParquetSource,
        TextSource,
    )
    from minicluster.client.client import Client
    from minicluster.client.handle import DAGHandle
    from minicluster.client.result import Result
    from minicluster.hadoop.mapreduce import mapreduce
    from minicluster.journal.history import Attempt, DAGStatus
    from minicluster.launch.cluster import MiniCluster

__version__ = "0.1.0"
__all__ = [
    "DAG",
    "Attempt",
    "BatchPartitioner",
    "Broadcast",
    "CartesianProduct",
    "Client",
    "ClusterUnreachable",
    "CollectSink",
    "CommitContext",
    "Config",
    "Context",
    "Counters",
    "CsvSink",
    "CsvSource",
    "CustomEdge",
    "DAGFailed",
    "DAGHandle",
    "DAGStatus",
    "Edge",
    "EdgeInputContext",
    "EdgeKind",
    "EdgeManager",
    "EdgeManagerContext",
    "EdgeOutputContext",
    "EdgeShape",
    "FairShuffleVertexManager",
    "FatalError",
    "Feed",
    "ImmediateStartVertexManager",
    "InEdge",
    "InitializerContext",
    "Input",
    "InputInitializer",
    "InputNotFound",
    "InputReadyVertexManager",
    "InvalidConfig",
    "InvalidDAG",
    "JsonLinesSink",
    "JsonLinesSource",
    "ListSource",
    "MiniCluster",
    "MiniClusterError",
    "OneToOne",
    "Output",
    "OutputCommitter",
    "OutputExists",
    "OutputReport",
    "ParquetSink",
    "ParquetSource",
    "Processor",
    "QueuedInput",
    "RangePartitioner",
    "Read",
    "Refused",
    "Registry",
    "Result",
    "RootInputVertexManager",
    "ScatterGather",
    "ShuffleVertexManager",
    "Sink",
    "SinkContext",
    "Source",
    "SourceContext",
    "SourceOutput",
    "Split",
    "SubmitContext",
    "TaskInfo",
    "TaskOutput",
    "TextSink",
    "TextSource",
    "Unschedulable",
    "Vertex",
    "VertexGroup",
    "VertexManager",
    "VertexManagerContext",
    "mapreduce",
]

_EXPORTS = {
    "api.cartesian": "CartesianProduct",
    "api.config": "Config",
    "api.connectors": "CommitContext InitializerContext InputInitializer OutputCommitter Sink "
    "Source Split SubmitContext TaskOutput",
    "api.counters": "Counters",
    "api.dag": "DAG Edge Vertex VertexGroup",
    "api.edges": "BatchPartitioner Broadcast CustomEdge EdgeKind OneToOne RangePartitioner "
    "ScatterGather",
    "api.errors": "ClusterUnreachable DAGFailed FatalError InputNotFound InvalidConfig "
    "InvalidDAG MiniClusterError OutputExists Refused Unschedulable",
    "api.managers": "EdgeManager EdgeManagerContext EdgeShape InEdge VertexManager "
    "VertexManagerContext",
    "api.ports": "EdgeInputContext EdgeOutputContext Feed Input Output OutputReport "
    "QueuedInput Read SinkContext SourceContext SourceOutput TaskInfo",
    "api.processor": "Context Processor",
    "api.registry": "Registry",
    "api.sinks": "CollectSink CsvSink JsonLinesSink ParquetSink TextSink",
    "api.sources": "CsvSource JsonLinesSource ListSource ParquetSource TextSource",
    "client.client": "Client",
    "client.handle": "DAGHandle",
    "client.result": "Result",
    "hadoop.mapreduce": "mapreduce",
    "journal.history": "Attempt DAGStatus",
    "launch.cluster": "MiniCluster",
}
_MODULES = {f"minicluster.{module}": names for module, names in _EXPORTS.items()} | {
    "am.plugins.input_ready": "ImmediateStartVertexManager InputReadyVertexManager",
    "am.plugins.shuffle": "FairShuffleVertexManager ShuffleVertexManager",
    "am.plugins.slow_start": "RootInputVertexManager",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # A type checker would take any name for an export.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                from minicluster.api.loading import load

                value = load(f"{module}:{name}")
                globals()[name] = value
                return value
        if name in ("faults", "testing"):
            import importlib

            return importlib.import_module(f"minicluster.{name}")
        raise AttributeError(f"module 'minicluster' has no attribute {name!r}")
