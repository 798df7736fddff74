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
from minicluster.rm.applications import Applications
from minicluster.rm.model import Application
from minicluster.rm.reports import Reports
from minicluster.rm.store import Store
from minicluster.rm.tracker import Link, NodeTracker
from minicluster.rpc import channels, tokens
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.resource_manager_pb2_grpc import add_ResourceManagerServicer_to_server

log = logging.getLogger(__name__)

Call = Any  # A grpc.aio.ServicerContext.
Message = TypeVar("Message")


def node_subject(node: str) -> str:
    return f"node/{node}"


def main(
    run: Run, settings: Settings, token: str, tls: str, address: str, supervisor: socket.socket
) -> None:
    """It tells the `supervisor` where it listens: at `address`, whose port may be 0."""

    async def serve() -> None:
        server = grpc.aio.server(options=channels.SERVER_OPTIONS)
        manager = ResourceManager(run, settings, token)
        add_ResourceManagerServicer_to_server(manager, server)
        bound = channels.listen(server, address, tls)
        await server.start()
        with supervisor:
            supervisor.sendall(bound.encode())
        await manager.run()

    asyncio.run(serve())


class ResourceManager:
    def __init__(self, run: Run, settings: Settings, token: str) -> None:
        self._run = run
        self._conf = settings.conf
        self._token = token
        self._store = Store(run.path / "resource-manager")
        self._reports = Reports(run, settings)
        self._applications = Applications(self)
        self._nodes = NodeTracker(self._applications, settings.conf)
        self._known_nodes = self._store.nodes()
        self._nodes.expect(self._known_nodes)
        self._to_masters: defaultdict[Application, asyncio.Queue[pb.ToMaster]] = defaultdict(
            asyncio.Queue
        )
        self._closing: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        await self._nodes.run(self._restore)

    def _restore(self, returned: list[pb.FromNode]) -> None:
        if not self._store.is_inherited:
            return
        saved_apps = self._store.applications()
        self._reports.inherit(saved.report for saved in saved_apps)
        apps = [
            Application(
                saved.spec,
                saved.report,
                tokens.application_secret(self._token, saved.report.id),
                ending=saved.ending if saved.HasField("ending") else None,
                failures=list(saved.failures),
                containers_made=saved.containers_reserved,
            )
            for saved in saved_apps
            if self._reports.is_live(saved.report.id)
        ]
        self._applications.restore(self._known_nodes, returned, apps)

    # The shell of `Applications`.

    def tell_node(self, node: str, message: pb.ToNode) -> None:
        self._nodes.tell(node, message)

    def save_node(self, report: pb.NodeReport) -> None:
        self._store.save_node(report)

    def save_application(self, saved: pb.SavedApplication) -> None:
        self._store.save_application(saved)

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
        task.add_done_callback(lambda _: self._store.forget_application(app.id))

    # For clients.

    async def DescribeCluster(
        self, request: pb.DescribeClusterRequest, call: Call
    ) -> pb.ClusterReport:
        await self._admit_client(call)
        await self._nodes.wait_for(request.wait_for_nodes)
        nodes = sorted(self._applications.node_reports(), key=lambda node: (len(node.id), node.id))
        return pb.ClusterReport(nodes=nodes, conf_json=self._conf.to_json(), pid=os.getpid())

    async def SubmitApplication(self, spec: pb.ApplicationSpec, call: Call) -> pb.ApplicationReport:
        await self._admit_client(call)
        for app in self._applications.live.values():
            if spec.request_id and app.spec.request_id == spec.request_id:
                return app.report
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
        await self._nodes.is_open.wait()

    async def _require_known(self, ref: pb.ApplicationRef, call: Call) -> None:
        if ref.id not in self._reports:
            await call.abort(
                grpc.StatusCode.NOT_FOUND, f"This cluster knows no application {ref.id[:100]!r}."
            )

    # For masters and nodes.

    async def Allocate(self, messages: AsyncIterator[pb.FromMaster], call: Call) -> None:
        token = _token_of(call)
        app_id = tokens.claimed_subject(token).removeprefix("master/").partition("/")[0]
        await self._nodes.is_open.wait()
        app = self._applications.live.get(app_id)
        needed = "the token of a running application's current master"
        is_valid = app is not None and tokens.same(_master_token(app), token)
        await _admit(call, is_valid, needed)
        assert app is not None
        epoch = app.report.epoch
        outbox: asyncio.Queue[pb.ToMaster] = asyncio.Queue()
        if app.ending is None:
            self._to_masters[app] = outbox  # Its first message is answered with all it missed.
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
        link = Link(await anext(messages, pb.FromNode()))
        await _admit(call, link.node == node, "the token of the node that it registers")
        sending = None
        try:
            if await self._nodes.admit(link):
                sending = asyncio.create_task(_send(link.outbox, call))
                async for message in messages:
                    if not self._nodes.hear(link, message):
                        break
        finally:
            if sending:
                sending.cancel()
            self._nodes.drop(link, "ended")
        call.set_code(grpc.StatusCode.FAILED_PRECONDITION)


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
