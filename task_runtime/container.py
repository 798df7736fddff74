"""The entry of a task container: a worker on the end of a gRPC umbilical."""

from __future__ import annotations

import gc
import os
import threading
import traceback
from collections.abc import Iterable

import grpc

from minicluster.api.hosting import ContainerContext
from minicluster.rpc import channels, tokens
from minicluster.rpc.umbilical_pb2 import ContainerSpec, ToContainer
from minicluster.rpc.umbilical_pb2_grpc import UmbilicalStub
from task_runtime.heap import keep_freed_memory
from task_runtime.worker import Worker

# Tasks make records by the thousand, and at Python's 700 the collector would keep scanning them.
_OBJECTS_PER_COLLECTION = 20_000


def main(container: ContainerContext) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    keep_freed_memory(container.memory_mb)
    worker = Worker(container)
    subject = tokens.container_subject(container.epoch, container.id)
    address = ContainerSpec.FromString(container.payload).master_address
    channel = channels.connect(address, container.tls)
    messages = UmbilicalStub(channel).Connect(
        iter(worker.reports), metadata=channels.bearer(tokens.issue(container.app_secret, subject))
    )
    threading.Thread(target=_listen, args=(messages, worker), name="umbilical", daemon=True).start()
    worker.run()


def _listen(messages: Iterable[ToContainer], worker: Worker) -> None:
    """A closed umbilical ends the container, whatever its task is doing."""
    try:
        for message in messages:
            worker.deliver(message)
    except grpc.RpcError as error:
        os.write(2, f"The umbilical closed: {error.details()}\n".encode())
    except BaseException:
        traceback.print_exc()
    os._exit(1)
