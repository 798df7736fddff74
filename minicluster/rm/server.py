"""The resource manager's gRPC service: tokens and streams around `Applications`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import socket
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any, TypeVar

import grpc

from minicluster.api.errors import Unschedulable
from minicluster.launch.layout import Run
from minicluster.launch.settings import Settings
from minicluster.rm.applications import Application, Applications
from minicluster.rm.reports import Reports
from minicluster.rpc import channels, tokens
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.resource_manager_pb2_grpc import add_ResourceManagerServicer_to_server

log = logging.getLogger(__name__)

Call = Any  # A grpc.aio.ServicerContext.
Message = TypeVar("Message")


def node_subject(node: str) -> str:
    return f"node/{node}"


def main(run: Run, settings: Settings, token: str, supervisor: socket.socket) -> None:
    async def serve() -> None:
        server = grpc.aio.server(options=channels.SERVER_OPTIONS)
        add_ResourceManagerServicer_to_server(ResourceManager(run, settings, token), server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        with supervisor:
            supervisor.sendall(f"127.0.0.1:{port}".encode())
        await server.wait_for_termination()

    asyncio.run(serve())


class ResourceManager:
    def __init__(self, run: Run, settings: Settings, token: str) -> None:
        self._run = run
        self._conf = settings.conf
        self._token = token
        self._reports = Reports(run, settings)
        self._applications = Applications(self)
        self._to_nodes: dict[str, asyncio.Queue[pb.ToNode]] = {}
        self._to_masters: defaultdict[Application, asyncio.Queue[pb.ToMaster]] = defaultdict(
            asyncio.Queue
        )
        self._node_joined = asyncio.Condition()
        self._closing: set[asyncio.Task[None]] = set()

    # The shell of `Applications`.

    def tell_node(self, node: str, message: pb.ToNode) -> None:
        self._to_nodes[node].put_nowait(message)

    def tell_master(self, app: Application, message: pb.ToMaster) -> None:
        self._to_masters[app].put_nowait(message)

    def dismiss_master(self, app: Application) -> None:
        self._to_masters.pop(app, None)

    def show(self, report: pb.ApplicationReport) -> None:
        self._reports.show(report)

    def conclude(self, app: Application) -> None:
        assert app.ending is not None
        task = asyncio.create_task(self._reports.close(app.report, app.ending))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    # For clients.

    async def DescribeCluster(
        self, request: pb.DescribeClusterRequest, call: Call
    ) -> pb.ClusterReport:
        await self._admit_client(call)
        async with self._node_joined:
            wanted = set(request.wait_for_nodes)
            await self._node_joined.wait_for(lambda: wanted <= self._to_nodes.keys())
        nodes = sorted(self._applications.node_reports(), key=lambda node: (len(node.id), node.id))
        return pb.ClusterReport(nodes=nodes, conf_json=self._conf.to_json(), pid=os.getpid())

    async def SubmitApplication(self, spec: pb.ApplicationSpec, call: Call) -> pb.ApplicationReport:
        await self._admit_client(call)
        try:
            self._applications.check(spec)
            report = self._reports.open(spec.name)
        except Unschedulable as refusal:
            await call.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
        except OSError as error:
            await call.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"Cannot write to the state directory {self._run.state.path}: {error}",
            )
        log.info("%s was submitted: %r", report.id, spec.name)
        secret = tokens.application_secret(self._token, report.id)
        self._applications.submit(Application(spec, report, secret))
        return report

    async def WatchApplication(self, ref: pb.ApplicationRef, call: Call) -> None:
        await self._admit_client(call)
        await self._require_known(ref, call)
        async for report in self._reports.watch(ref.id):
            await call.write(report)

    async def KillApplication(self, ref: pb.ApplicationRef, call: Call) -> pb.ApplicationReport:
        await self._admit_client(call)
        await self._require_known(ref, call)
        if app := self._applications.live.get(ref.id):
            self._applications.kill(app, "The application was killed on request.")
        return [report async for report in self._reports.watch(ref.id)][-1]

    async def ListApplications(
        self, request: pb.ListApplicationsRequest, call: Call
    ) -> pb.ApplicationList:
        await self._admit_client(call)
        return pb.ApplicationList(applications=self._reports.all())

    async def _admit_client(self, call: Call) -> None:
        await _admit(call, tokens.same(self._token, _token_of(call)), "the cluster's token")

    async def _require_known(self, ref: pb.ApplicationRef, call: Call) -> None:
        if ref.id not in self._reports:
            await call.abort(
                grpc.StatusCode.NOT_FOUND, f"This cluster knows no application {ref.id[:100]!r}."
            )

    # For masters and nodes.

    async def Allocate(self, messages: AsyncIterator[pb.FromMaster], call: Call) -> None:
        token = _token_of(call)
        app_id = tokens.claimed_subject(token).removeprefix("master/").partition("/")[0]
        app = self._applications.live.get(app_id)
        needed = "the token of a running application's current master"
        is_valid = app is not None and tokens.same(_master_token(app), token)
        await _admit(call, is_valid, needed)
        assert app is not None
        epoch = app.report.epoch
        outbox = self._to_masters[app] if app.ending is None else asyncio.Queue()
        sending = asyncio.create_task(_send(outbox, call))
        try:
            async for message in messages:
                await _admit(call, app.report.epoch == epoch, needed)
                self._applications.master_said(app, message)
        finally:
            sending.cancel()

    async def Track(self, messages: AsyncIterator[pb.FromNode], call: Call) -> None:
        token = _token_of(call)
        node = tokens.claimed_subject(token).removeprefix("node/")
        is_valid = tokens.same(tokens.issue(self._token, node_subject(node)), token)
        await _admit(call, is_valid, "a node's token")
        messages = aiter(messages)
        report = (await anext(messages, pb.FromNode())).register
        if report.id != node or node in self._to_nodes:
            await call.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{node} cannot register now.")
        outbox = self._to_nodes[node] = asyncio.Queue()
        outbox.put_nowait(pb.ToNode())
        sending = asyncio.create_task(_send(outbox, call))
        try:
            self._applications.node_joined(report)
            async with self._node_joined:
                self._node_joined.notify_all()
            async for message in messages:
                self._applications.node_said(node, message)
        finally:
            log.warning("%s is lost.", node)
            sending.cancel()
            self._applications.node_lost(node)
            del self._to_nodes[node]


def _master_token(app: Application) -> str:
    return tokens.issue(app.secret, tokens.master_subject(app.id, app.report.epoch))


def _token_of(call: Call) -> str:
    return channels.token_of(call.invocation_metadata())


async def _admit(call: Call, is_valid: bool, needed: str) -> None:
    if not is_valid:
        await call.abort(grpc.StatusCode.UNAUTHENTICATED, f"This call needs {needed}.")


async def _send(outbox: asyncio.Queue[Message], call: Call) -> None:
    # A write fails only on a broken stream, and the reading side deals with that.
    with contextlib.suppress(grpc.aio.BaseError):
        while True:
            await call.write(await outbox.get())
