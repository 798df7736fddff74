"""A vertex's code and config, as a container keeps them for all the tasks that it runs."""

from __future__ import annotations

import pickle
from functools import cached_property
from typing import Any

from minicluster.api.config import Config, master, testing
from minicluster.fs import blobs
from minicluster.rpc.umbilical_pb2 import InputSpec, OutputSpec, VertexSpec


class VertexCode:
    """Blobs are read on first use, so that a failure belongs to an attempt."""

    def __init__(self, spec: VertexSpec, event_receivers: frozenset[str] = frozenset()) -> None:
        self.spec = spec
        self.event_receivers = event_receivers
        self.conf = Config.from_json(spec.conf_json)
        self.counts_per_port = self.conf[master.COUNTERS_PER_IO]
        self.is_probed = any(name.startswith(testing.PREFIX) for name in self.conf)
        self.edge_inputs = len(spec.inputs)
        edge_outputs = sum(output.HasField("edge") for output in spec.outputs)
        self.buffering_ports = max(1, self.edge_inputs + edge_outputs)
        self._shared_processor: Any = None

    @cached_property
    def sources(self) -> list[tuple[str, bytes]]:
        return [(source.name, blobs.fetch(source.input)) for source in self.spec.sources]

    @cached_property
    def inputs(self) -> list[tuple[InputSpec, bytes]]:
        return [(given, blobs.fetch(given.input)) for given in self.spec.inputs]

    @cached_property
    def outputs(self) -> list[tuple[OutputSpec, bytes]]:
        return [(given, blobs.fetch(given.output)) for given in self.spec.outputs]

    @cached_property
    def _pickled_processor(self) -> bytes:
        return blobs.fetch(self.spec.processor)

    def new_processor(self) -> Any:
        """A function or class lives on in the container, globals and all. An instance is new."""
        processor = self._shared_processor or pickle.loads(self._pickled_processor)
        if isinstance(processor, type) or not hasattr(processor, "run"):
            self._shared_processor = processor
        return processor() if isinstance(processor, type) else processor
