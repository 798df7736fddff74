"""Real shuffle handlers on loopback, with stand-ins for the tasks around them."""

import asyncio
import itertools
import queue
import socket
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from minicluster.api.config import Config
from minicluster.api.counters import Counters, TaskCounters
from minicluster.api.hosting import ContainerContext, HostedApplication, ServiceContext
from minicluster.api.ports import EdgeInputContext, EdgeOutputContext, QueuedInput, Read
from minicluster.api.registry import Registry
from shuffle_handler.service import serve
from task_runtime.fetch import Fetcher, new_writer, publish

APP, SECRET = "application_1_0001", "one secret"
OTHER_APP, OTHER_SECRET = "application_1_0002", "another secret"
_task_numbers = itertools.count()


@dataclass
class Task:
    container: ContainerContext
    conf: Config
    registry: Registry = field(default_factory=Registry)
    dag: int = 1
    vertex_index: int = 0
    task_index: int = 0
    attempt: int = 0
    parallelism: int = 2

    def keep_alive(self):
        pass


@dataclass
class Output:
    source: int
    attempt: int
    node: str
    payload: bytes
    retracted: bool = False
    stem: Path | None = None

    @property
    def data(self):
        return self.stem.with_suffix(".data")

    @property
    def index(self):
        return self.stem.with_suffix(".index")

    def retraction(self):
        return replace(self, retracted=True, payload=b"")


class Feed:
    def __init__(self, outputs):
        self._news = queue.SimpleQueue()
        self.errors = []
        self.on_error = lambda output: None
        self.announce(*outputs)

    def announce(self, *outputs):
        self._news.put(outputs)

    def poll(self, timeout=None):
        try:
            return self._news.get(timeout=timeout)
        except queue.Empty:
            return ()

    def report_error(self, output, message, *, damaged):
        self.errors.append((output.source, damaged, message))
        self.on_error(output)


class Consumer:
    def __init__(self, task, outputs, reads, partitions, memory_bytes, shared):
        self.feed = Feed(outputs)
        self._counts = {}
        counters = TaskCounters(self._counts)
        ctx = EdgeInputContext(task, "in", counters, memory_bytes, reads, 0, partitions, self.feed)
        self.ctx = ctx
        self.fetcher = Fetcher(ctx, shared=shared)

    @property
    def counters(self):
        return Counters(self._counts)["TaskCounter"]

    def is_followed_by(self, others):
        self.ctx.queued = lambda: [QueuedInput(o.ctx.reads, o.ctx.handed_over) for o in others]

    def read(self, **selection):
        """(source, partition, the buffers of each block) for each segment."""
        try:
            return [
                (s.source, s.partition, [list(map(bytes, found)) for found, _, _ in s.blocks()])
                for s in self.fetcher.segments(**selection)
            ]
        finally:
            self.fetcher.close()


class Node:
    def __init__(self, name, folder):
        self.name = name
        self.local_dir, self.work_dir = folder / "local", folder / "work"
        for path in (self.local_dir, self.work_dir, folder / "other"):
            path.mkdir(parents=True)
        self._apps = {
            APP: HostedApplication(str(self.local_dir), SECRET),
            OTHER_APP: HostedApplication(str(folder / "other"), OTHER_SECRET),
        }
        self.port = 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        ctx = ServiceContext(self.name, Config(), listener, self._apps.get)
        started = threading.Event()

        async def run():
            service = asyncio.create_task(serve(ctx))
            loop = asyncio.get_running_loop()
            self._cancel = lambda: loop.call_soon_threadsafe(service.cancel)
            started.set()
            await asyncio.wait([service])
            listener.close()

        self._thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        self._thread.start()
        started.wait()

    def stop(self):
        if self._thread.is_alive():
            self._cancel()
            self._thread.join()

    def task(self, conf=None, url=None, services=None):
        services = {"shuffle": url or self.url} if services is None else services
        folders = str(self.work_dir), str(self.local_dir), "", ""
        container = ContainerContext(
            "c", APP, 1, self.name, 512, 1, *folders, "", services, SECRET, b""
        )
        return Task(container, Config.check(conf))

    def produce(self, source, partitions, *, attempt=0, note=b"", task=None, fenced=False):
        """`partitions` holds a list of blocks for each, and a block is a list of buffers."""
        task = replace(task or self.task(), task_index=source, attempt=attempt)
        task.vertex_index = next(_task_numbers)
        writer = new_writer(task, len(partitions))
        for partition, blocks in enumerate(partitions):
            for buffers in blocks:
                if fenced:
                    writer.add_fenced((partition, buffers, 1), buffers[0])
                else:
                    writer.add([(partition, buffers, 1)])
        ctx = EdgeOutputContext(task, "out", TaskCounters({}), 0, 0, len(partitions))
        report = publish(ctx, writer.finish(), note)
        stem = self.local_dir / "dag-1" / f"1_{task.vertex_index}_0_{source}_{attempt}"
        return Output(source, attempt, self.name, report.payload, stem=stem)

    def consumer(
        self,
        outputs,
        partitions=range(1),
        *,
        reads=None,
        task=None,
        memory_bytes=1 << 30,
        shared=False,
    ):
        reads = reads or [Read(range(len(outputs)), partitions)]
        return Consumer(task or self.task(), outputs, reads, partitions.stop, memory_bytes, shared)
