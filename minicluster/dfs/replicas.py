"""Read and write one block's replicas, as seen from some place in or outside the cluster."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from minicluster.api.config import Config, locality
from minicluster.api.counters import LOCALITY_BYTES
from minicluster.dfs import chunks
from minicluster.dfs.chunks import Damaged
from minicluster.dfs.model import Block, BlockMissing, Replica, WrittenBlock
from minicluster.dfs.requests import Request, http_chunk
from minicluster.rpc.links import NO_NETWORK, Network, Route

# For this long, a node that did not answer is the last choice.
_SUSPICION_S = 10
_suspected_at: dict[str, float] = {}  # By URL.


class Site(NamedTuple):
    """Who is reading or writing."""

    conf: Config
    node: str = ""  # Empty outside the cluster.
    network: Network = NO_NETWORK
    tally: Callable[[str, int], object] = lambda name, size_bytes: None
    tick: Callable[[], object] = lambda: None  # Called while a slow link is waited for.

    def distance(self, node: str) -> int:
        """0 on the same node, 1 in the same rack, or else 2."""
        if node == self.node:
            return 0
        rack_of = self.network.rack_number
        return 1 if self.node and rack_of(node) == rack_of(self.node) else 2

    def request(self, replica: Replica, method: str, target: str) -> Request:
        timeout_s = self.conf[locality.SOCKET_TIMEOUT_MS] / 1000
        return Request(
            replica.url,
            method,
            target,
            replica.ticket,
            timeout_s,
            node=self.node,
            streamed=method == "PUT",
        )


def suspects() -> list[str]:
    """The URLs of data nodes that have just failed this process."""
    since = time.monotonic() - _SUSPICION_S
    return [url for url, when in list(_suspected_at.items()) if when > since]


def read(
    site: Site, block: Block, start: int, end: int, on_damage: Callable[[str], object]
) -> bytes:
    """Checked bytes from the nearest replica that has them. The range is of whole chunks."""
    shunned = suspects()
    problems = []
    for replica in sorted(
        block.replicas,
        # The id spreads the readers of different blocks over replicas that are equally near.
        key=lambda r: (r.damaged, r.url in shunned, site.distance(r.node), hash((block.id, r.url))),
    ):
        try:
            data = chunks.verify(block, start, _read_stored(site, block.id, replica, start, end))
        except Damaged as error:
            problems.append(f"on {replica.node}, {error}")
            if not replica.damaged:
                block.replicas[block.replicas.index(replica)] = replica._replace(damaged=True)
                on_damage(replica.node)
        except OSError as error:
            _suspected_at[replica.url] = time.monotonic()
            problems.append(f"{replica.node} cannot be reached: {error}")
        else:
            site.tally("HDFS_BYTES_READ", len(data))
            site.tally(LOCALITY_BYTES[site.distance(replica.node)], len(data))
            return data
    raise BlockMissing("; ".join(problems) or "it has no replica")


def _read_stored(site: Site, block: int, replica: Replica, start: int, end: int) -> bytes:
    start, end = chunks.stored_bytes(start), chunks.stored_bytes(end)
    if replica.file:
        fd = chunks.open_replica(replica.file, end)
        try:
            return os.pread(fd, end - start, len(chunks.HEADER) + start)
        finally:
            os.close(fd)
    if not replica.url:
        raise ConnectionError("it is not running")
    route = site.network.route(site.conf, replica.node, site.node)
    with site.request(replica, "GET", f"/blocks/{block}?start={start}&end={end}") as request:
        stored = request.reply()
    if route:
        route.carry(len(stored), site.tick)
    return stored


class BlockWriter:
    """Sends a block to all its nodes. One that fails is left out, for as long as any remains."""

    def __init__(self, site: Site, block: Block, tail: bytes = b"") -> None:
        """A block that has a length is appended to, and `tail` is as for `chunks.Encoder`."""
        self._site = site
        self._id = block.id
        self._encoder = chunks.Encoder(block.id, block.length, tail)
        self._streams: dict[Replica, tuple[Request, Route | None]] = {}
        self.problems: dict[str, Exception] = {}
        start = chunks.stored_bytes(block.length)
        target = f"/blocks/{block.id}?start={start}&stamp={time.monotonic_ns()}"
        for replica in block.replicas:
            try:
                route = site.network.route(site.conf, site.node, replica.node)
                self._streams[replica] = site.request(replica, "PUT", target), route
            except OSError as error:
                self._leave_out(replica, error)

    @property
    def length(self) -> int:
        return self._encoder.length

    def write(self, data: memoryview) -> None:
        chunk = http_chunk(self._encoder.encode(data))
        for replica, (request, route) in list(self._streams.items()):
            try:
                request.send(chunk)
            except OSError as error:
                self._leave_out(replica, error)
            else:
                if route:
                    route.carry(len(chunk), self._site.tick)
        self._check_any_left()

    def finish(self) -> WrittenBlock:
        for replica, (request, _) in list(self._streams.items()):
            try:
                request.reply()
            except (OSError, Damaged) as error:
                self._leave_out(replica, error)
        self._check_any_left()
        nodes = [replica.node for replica in self._streams]
        self.close()
        return WrittenBlock(self._id, self.length, self._encoder.tail_sum, nodes)

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1][0].close()

    def _leave_out(self, replica: Replica, error: Exception) -> None:
        _suspected_at[replica.url] = time.monotonic()
        self.problems[replica.node] = error
        if stream := self._streams.pop(replica, None):
            stream[0].close()

    def _check_any_left(self) -> None:
        if not self._streams:
            why = "; ".join(f"{node}: {error}" for node, error in self.problems.items())
            codes = {getattr(error, "errno", None) for error in self.problems.values()}
            code = (codes.pop() if len(codes) == 1 else None) or errno.EIO
            raise OSError(code, f"No data node took the block ({why or 'none is running'})")
