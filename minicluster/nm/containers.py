"""One container's life on its node: folders, localisation, launch, and the account of its end."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

from minicluster.api.config import cluster, master
from minicluster.api.hosting import ContainerContext
from minicluster.launch.conditions import Conditions
from minicluster.launch.container import Launch
from minicluster.launch.fork_server import Exited, NotStarted
from minicluster.launch.layout import tail
from minicluster.launch.processes import describe_exit
from minicluster.nm.forking import ForkServerLink, ForkServers
from minicluster.nm.localizer import BadResource, Localizer
from minicluster.rpc.resource_manager_pb2 import (
    ContainerExit,
    HeldContainer,
    LaunchSpec,
    LocalResource,
    Resources,
)

_FULL_BELOW_BYTES = 64 * 1024


class Container:
    def __init__(self, context: ContainerContext, spec: LaunchSpec, conditions: Conditions) -> None:
        self._conditions = conditions
        self._context = context
        self._spec = spec
        self._log_dir = Path(context.log_dir)
        self._fork_server: ForkServerLink | None = None
        self._stopped = False
        self.held = HeldContainer(
            container=context.id,
            application=context.app_id,
            epoch=context.epoch,
            resources=Resources(memory_mb=context.memory_mb, vcores=context.vcores),
        )
        self.folder = Path(context.work_dir).parent

    def stop(self) -> None:
        self._stopped = True
        if self._fork_server:
            self._fork_server.kill(self._context.id)

    async def run(
        self, localizer: Localizer, fork_servers: ForkServers, on_start: Callable[[int], None]
    ) -> ContainerExit:
        """Returns when the container and all that it started are gone."""
        spec = self._spec
        try:
            python_path = await asyncio.to_thread(self._prepare, localizer)
            self._fork_server = await fork_servers.having(() if spec.spawn else spec.preload)
        except (OSError, BadResource) as error:
            return self._exit(ContainerExit.LAUNCH_FAILED, f"could not be launched: {error}")
        if self._stopped:
            return self._exit(ContainerExit.STOPPED, "was stopped before it started.")
        launch = Launch(
            self._context,
            spec.entry,
            dict(spec.env),
            python_path,
            spec.spawn,
            self._conditions,
            spec.silence_limit_ms,
        )
        end = await self._fork_server.launch(launch, on_start)
        if isinstance(end, NotStarted):
            return self._exit(ContainerExit.LAUNCH_FAILED, f"could not be forked: {end.error}")
        if self._stopped and end.code == -signal.SIGKILL and not end.excess_use_bytes:
            return self._exit(ContainerExit.STOPPED, "was stopped on request.", end.code)
        return await asyncio.to_thread(self._explain, end)

    def _prepare(self, localizer: Localizer) -> list[str]:
        """Returns the folders for sys.path."""
        work_dir = Path(self._context.work_dir)
        for folder in (work_dir, Path(self._context.local_dir), self._log_dir):
            folder.mkdir(parents=True, exist_ok=True)
        python_path: list[str] = []
        for resource in self._spec.resources:
            destination = work_dir
            if resource.use == LocalResource.PYTHON_PATH:
                destination = self.folder / f"code-{len(python_path)}"
                python_path.append(str(destination))
            localizer.copy_into(destination, resource.path, resource.digest)
        return python_path

    def _explain(self, end: Exited) -> ContainerExit:
        reason, what = ContainerExit.EXITED, f"{describe_exit(end.code)}."
        if end.excess_use_bytes:
            reason = ContainerExit.OVER_MEMORY
            setting = "memory_mb" if self._context.vcores else master.MASTER_MEMORY_MB.name
            what = (
                f"was killed for using {-(-end.excess_use_bytes // 2**20)} MB of memory, over its "
                f"limit of {self._context.memory_mb} MB. Give it a larger {setting}, or set "
                f"{cluster.MEMORY_CHECK.name}=false on the cluster."
            )
        elif end.exceeded_log_bytes:
            what = (
                f"was killed for printing over {end.exceeded_log_bytes:,} bytes to {self._log_dir}"
                f". Print less, or raise {cluster.LOG_LIMIT_BYTES.name} on the cluster."
            )
        elif end.was_silent:
            reason = ContainerExit.SILENT
            what = f"was killed after being stopped for {self._spec.silence_limit_ms} ms."
        if end.code:
            # Then stderr may not have been able to say so.
            with contextlib.suppress(OSError):
                if shutil.disk_usage(self._log_dir).free < _FULL_BELOW_BYTES:
                    what += f" The disk that holds {self._log_dir} is full."
        if stderr := tail(self._log_dir / "stderr"):
            what += f"\nThe end of {self._log_dir / 'stderr'}:\n{stderr}"
        return self._exit(reason, what, end.code)

    def _exit(self, reason: ContainerExit.Reason, what: str, code: int = 0) -> ContainerExit:
        context = self._context
        return ContainerExit(
            container=context.id,
            reason=reason,
            exit_code=code,
            diagnostics=f"Container {context.id} on {context.node} {what}",
        )
