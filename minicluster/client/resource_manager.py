"""The calls that a client makes to a resource manager, with gRPC's errors put into words.

A call that meets a restart of the resource manager is made again.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import grpc

from minicluster.api.errors import ClusterUnreachable, MiniClusterError, Refused, Unschedulable
from minicluster.rpc import channels, supervisor
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub

if TYPE_CHECKING:
    from minicluster.launch.state import ClusterAddress

ANSWER_TIMEOUT_S = 20
_RETRY_AFTER_S = 0.02
T = TypeVar("T")


class ResourceManagerClient:
    def __init__(self, address: ClusterAddress) -> None:
        self.address = address
        self._channel = channels.connect(address.resource_manager, address.tls)
        self._stub = ResourceManagerStub(self._channel)
        self._metadata = channels.bearer(address.token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        channels.close(self._channel)

    def describe(self, wait_for_nodes: Iterable[str] = ()) -> pb.ClusterReport:
        request = pb.DescribeClusterRequest(wait_for_nodes=wait_for_nodes)
        return self._call(self._stub.DescribeCluster, request, pb.ClusterReport)

    def submit(self, spec: pb.ApplicationSpec) -> pb.ApplicationReport:
        spec.request_id = os.urandom(8).hex()
        return self._call(self._stub.SubmitApplication, spec, pb.ApplicationReport)

    def kill(self, app_id: str) -> pb.ApplicationReport:
        request = pb.ApplicationRef(id=app_id)
        return self._call(self._stub.KillApplication, request, pb.ApplicationReport)

    def applications(self) -> list[pb.ApplicationReport]:
        request = pb.ListApplicationsRequest()
        listed = self._call(self._stub.ListApplications, request, pb.ApplicationList)
        return list(listed.applications)

    def watch(self, app_id: str) -> Watch:
        request = pb.ApplicationRef(id=app_id)
        return Watch(
            partial(self._stub.WatchApplication, request, metadata=self._metadata), self.address
        )

    def _call(self, method: Any, request: object, answer_type: type[T]) -> T:
        for _ in range(int(ANSWER_TIMEOUT_S / _RETRY_AFTER_S)):
            try:
                answer: T = method(request, metadata=self._metadata, timeout=ANSWER_TIMEOUT_S)
                return answer
            except grpc.RpcError as error:
                failure = error
                if not _waited_for_restart(error, self.address):
                    break
        raise _in_words(failure, self.address)


class Watch:
    """An application's reports, up to its final one."""

    def __init__(self, open_call: Callable[[], Any], address: ClusterAddress) -> None:
        self._open_call = open_call
        self._address = address
        self._lock = threading.Lock()
        self._call = open_call()
        self._cancelled = False

    def __iter__(self) -> Iterator[pb.ApplicationReport]:
        while True:
            try:
                yield from self._call
                return
            except grpc.RpcError as error:
                if not (_waited_for_restart(error, self._address) and self._reopen()):
                    raise _in_words(error, self._address) from None

    def _reopen(self) -> bool:
        with self._lock, contextlib.suppress(ValueError):  # The channel has been closed.
            if not self._cancelled:
                self._call = self._open_call()
                return True
        return False

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            self._call.cancel()


def _waited_for_restart(error: Any, address: ClusterAddress) -> bool:
    """A supervisor that lives replaces its resource manager."""
    if error.code() != grpc.StatusCode.UNAVAILABLE:
        return False
    try:
        supervisor.call(address.control, address.token, "processes", {}, ANSWER_TIMEOUT_S)
    except MiniClusterError:
        return False
    time.sleep(_RETRY_AFTER_S)
    return True


def _in_words(error: Any, address: ClusterAddress) -> MiniClusterError:
    cluster = f"The cluster {address.name!r}" if address.name else "The cluster"
    where = f"{cluster} (pid {address.pid}, at {address.resource_manager})"
    match error.code():
        case grpc.StatusCode.NOT_FOUND | grpc.StatusCode.INVALID_ARGUMENT:
            return Refused(error.details())
        case grpc.StatusCode.FAILED_PRECONDITION:
            return Unschedulable(error.details())
        case grpc.StatusCode.UNAUTHENTICATED:
            return ClusterUnreachable(f"{where} refused the token. Connect to it afresh.")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return ClusterUnreachable(
                f"{where} has not answered for {ANSWER_TIMEOUT_S} s. If it is suspended, resume "
                "it; otherwise stop it and start it again."
            )
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return ClusterUnreachable(f"{where} has stopped or died. Start it again.")
    return MiniClusterError(f"{where} could not do as asked: {error.details()}")
