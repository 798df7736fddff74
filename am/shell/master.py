"""The application master, whichever backend it runs on.

A turn applies the news that has arrived, lets plugins and the core react, writes the journal,
and only then carries out what was decided.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

from am.backends.base import Backend
from am.core import commands, recovery
from am.core.application import Application
from am.core.dag import DagRun
from am.core.outbox import Outbox
from am.shell import wire
from am.shell.committers import Committers
from am.shell.initializers import Initializers
from am.shell.injector import Injector
from am.shell.planner import Planner
from am.shell.plugins import Loop
from am.shell.session import Session
from minicluster.api.config import Config
from minicluster.api.hosting import ContainerContext
from minicluster.api.tracebacks import explain
from minicluster.fs import blobs
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc.session_pb2 import MasterSpec
from minicluster.rpc.umbilical_pb2 import ToContainer

# Freeing a DAG's files and objects can wait until the client has its result and has moved on.
_DISCARD_AFTER_S = 0.5


class Journal(Protocol):
    inherited: list[bytes]

    def append(self, records: list[bytes]) -> None: ...


class Master:
    def __init__(
        self,
        host: ContainerContext,
        backend: Backend,
        journal_file: Journal,
        loop: Loop,
        now: float,
        nodes: yarn.ToMaster,
        containers: wire.ContainerWire | None = None,
    ) -> None:
        spec = MasterSpec.FromString(host.payload)
        self._host = host
        self._backend = backend
        self._journal = journal_file
        self._loop = loop
        self._out = Outbox(now)
        self._containers = containers or wire.ContainerWire()
        self._request = yarn.FromMaster()
        self._planner: Planner | None = None
        self._committers: Committers | None = None
        self._injector: Injector | None = None
        self._last_dag = journal.DagFinished(state=journal.SUCCEEDED)
        self.application = Application(Config.from_json(spec.conf_json), self._out)
        self.session = Session(self.application, recovered=host.epoch > 1)
        self.outcome: yarn.Finish | None = None
        self.before_telling_of_a_dags_end: Callable[[], None] = lambda: None

        started = journal.MasterStarted(
            app_id=host.app_id,
            name=spec.name,
            epoch=host.epoch,
            node=host.node,
            pid=os.getpid(),
            container=host.id,
        )
        self._out.log(0, master_started=started)
        self.application.on_resources(nodes)
        inherited = [journal.Record.FromString(data) for data in journal_file.inherited]
        self._note(inherited, journal_file.inherited)
        recovery.replay(self.application, inherited)
        recovery.resume(self.application)

    @property
    def next_wakeup(self) -> float | None:
        return self._out.next_wakeup

    def container_connected(self, id: str, send: Callable[[ToContainer | None], None]) -> None:
        if container := self.application.scheduler.pool.containers.get(id):
            self._containers.connect(container, send)
        else:
            send(None)

    def container_disconnected(self, id: str) -> None:
        self._containers.disconnect(id)
        self.application.on_disconnect(id)

    def abandon(self, why: str) -> None:
        """End at once, as a killed process would."""
        self.outcome = yarn.Finish(state=yarn.ApplicationReport.KILLED, diagnostics=why)

    def give_up(self, why: str) -> None:
        """The journal may be what failed, so the resource manager takes the message."""
        self.outcome = yarn.Finish(state=yarn.ApplicationReport.FAILED, diagnostics=why)

    def turn(
        self, now: float, actions: Iterable[tuple[Callable[..., None], tuple[Any, ...]]]
    ) -> None:
        self._out.now = now
        try:
            for action, arguments in actions:
                action(*arguments)
                if self._injector:
                    self._injector.advance()
            self._out.fire_timers()
            self._react()
            if self.session.ending is not None:
                self._finish(self.session.ending)
        except Exception as error:
            self.give_up(f"{explain(error)}\n\nThe application master could not go on.")
        if self.outcome is not None:
            self.session.end_stream()

    def _react(self) -> None:
        out = self._out
        while True:
            planner = self._planner
            if planner:
                self._write_journal()  # Should a plugin crash us, what it heard of stands.
                planner.advance()
                if self.outcome is not None:
                    return  # A plugin that blocked has returned, and the journal may be closed.
            if self._injector:
                self._injector.advance()
            self.application.settle()
            self._write_journal()
            due, out.commands = out.commands, []
            for command in due:
                self._carry_out(command)
            # A new planner has yet to act, and what a command set off has yet to be recorded.
            if self._planner in (planner, None) and not (out.records or out.commands):
                break
        self._containers.flush()
        if self._request.ByteSize():
            request, self._request = self._request, yarn.FromMaster()
            self._backend.request(request)
        self.session.settle()

    def _write_journal(self) -> None:
        if self._out.records:
            records, self._out.records = self._out.records, []
            serialised = [record.SerializeToString() for record in records]
            self._journal.append(serialised)
            self._note(records, serialised)

    def _note(self, records: list[journal.Record], serialised: list[bytes]) -> None:
        self.session.record(records, serialised)
        for record in records:
            if record.HasField("dag_finished"):
                self._last_dag = record.dag_finished
                self.before_telling_of_a_dags_end()

    def _carry_out(self, command: commands.Command) -> None:
        run = self.application.run
        match command:
            case commands.RunAttempt(container, attempt):
                if run and attempt.container is container:
                    faults = self._injector.armed_for(attempt) if self._injector else ()
                    self._containers.run_attempt(run, container, attempt, faults)
            case commands.SendEvent():
                self._containers.send_event(command)
            case commands.SendInputs():
                self._containers.send_inputs(command)
            case commands.ReclaimAttempts(container):
                self._containers.reclaim(container)
            case commands.AskContainer():
                self._request.asks.append(wire.ask(command))
            case commands.CancelAsk(ask):
                self._request.cancelled_asks.append(ask)
            case commands.LaunchContainer():
                conf, address = self.application.conf, self._backend.address
                self._request.launches.append(wire.launch(command, run, conf, address))
            case commands.ReleaseContainer(id):
                self._request.releases.append(id)
            case commands.PlanDag(planned):
                self._plan(planned)
            case commands.CommitSink(sink):
                assert self._committers
                self._committers.commit(sink)
            case commands.AbortSinks():
                assert self._committers
                self._committers.abort()
            case commands.ForgetDag(finished):
                self._forget(finished)

    def _plan(self, run: DagRun) -> None:
        self._backend.install_code(wire.code_archives(run))
        folder = blobs.dag_folder(self._host.staging_dir, run.number)
        initializers = Initializers(run, self._loop, folder)
        self._planner = Planner(run, initializers)
        self._committers = Committers(run, self._host, self._loop)
        if run.plan.faults:
            self._injector = Injector(run, self._host, self._write_journal)
        self._committers.start()

    def _forget(self, run: DagRun) -> None:
        if self._planner and self._planner.run is run:
            self._planner.advance()
            self._planner = self._committers = self._injector = None
            self._containers.forget_dag(run.number)
            self._out.after(_DISCARD_AFTER_S, "forget", self._containers.tell_of_finished_dags)
        if run.edges and run.nodes_used:
            discard = partial(self._backend.discard_dag, run.number, run.nodes_used)
            self._out.after(_DISCARD_AFTER_S, ("discard", run.number), discard)

    def _finish(self, reason: str) -> None:
        """The application ends in the state of its last DAG."""
        state, why = self._last_dag.state, reason or self._last_dag.diagnostics
        self._out.log(0, master_finished=journal.MasterFinished(state=state, diagnostics=why))
        self._write_journal()
        self.outcome = yarn.Finish(state=journal.State.Name(state), diagnostics=why)
