"""A container of local mode: the same worker, on threads of the client's process."""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Mapping

from minicluster.api.errors import AttemptCancelled
from minicluster.api.hosting import ContainerContext
from minicluster.api.tracebacks import explain
from minicluster.fs.archives import unpack
from minicluster.fs.code import forget_modules
from minicluster.rpc.resource_manager_pb2 import LaunchSpec, LocalResource
from minicluster.rpc.umbilical_pb2 import FromContainer, ToContainer
from task_runtime.worker import Worker

_STOP_GRACE_S = 0.5


class InlineContainer:
    def __init__(
        self,
        container: ContainerContext,
        spec: LaunchSpec,
        runs_alone: bool,
        report: Callable[[FromContainer], None],
        crashed: Callable[[str], None],
    ) -> None:
        self._container = container
        self._shipped = [r.path for r in spec.resources if r.use == LocalResource.WORK_DIR]
        # The environment is the whole process's, so tasks side by side cannot each have one.
        self._env = dict(spec.env) if runs_alone else {}
        self._saved_env: dict[str, str | None] = {}
        self._report = report
        self._crashed = crashed
        self._worker = Worker(container)
        self._messages: queue.SimpleQueue[ToContainer | None] = queue.SimpleQueue()
        self._thread = self._start(self._work, "task")

    def _start(self, target: Callable[[], None], name: str) -> threading.Thread:
        def guarded() -> None:
            try:
                target()
            except BaseException as error:
                self._crashed(explain(error))

        thread = threading.Thread(target=guarded, name=f"minicluster-{name}", daemon=True)
        thread.start()
        return thread

    def deliver(self, message: ToContainer | None) -> None:
        self._messages.put(message)

    def _work(self) -> None:
        work_dir = self._container.work_dir
        os.mkdir(work_dir)
        try:
            for archive in self._shipped:
                unpack(archive, work_dir)
            if self._shipped:
                sys.path.append(work_dir)
            self._start(self._listen, "umbilical")
            self._start(self._speak, "reports")
            self._worker.run(self._own_environment)
        finally:
            self._worker.stop()
            self.deliver(None)
            if work_dir in sys.path:
                forget_modules(work_dir)
            shutil.rmtree(work_dir, ignore_errors=True)

    def _listen(self) -> None:
        for message in iter(self._messages.get, None):
            self._worker.deliver(message)

    def _speak(self) -> None:
        for message in self._worker.reports:
            self._report(message)

    @contextlib.contextmanager
    def _own_environment(self) -> Iterator[None]:
        self._saved_env = {name: os.environ.get(name) for name in self._env}
        _set_environment(self._env)
        try:
            yield
        finally:
            self._restore_environment()

    def _restore_environment(self) -> None:
        saved, self._saved_env = self._saved_env, {}
        _set_environment(saved)

    def stop(self) -> None:
        """A thread cannot be killed. One that does not come back is told to raise, and left."""
        self._worker.stop()
        self._thread.join(_STOP_GRACE_S)
        if self._thread.is_alive():
            import ctypes

            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(AttemptCancelled))
            self._thread.join(_STOP_GRACE_S)
            self._restore_environment()


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
