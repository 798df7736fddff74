"""A data node: the replicas on one node, served from its node manager.

    GET    /blocks/<id>?start=&end=        that range of the stored form; see `chunks`
    PUT    /blocks/<id>?start=&stamp=      write the stored form from there on
    POST   /blocks/<id>                    copy the block from the replicas in the body
    GET    /blocks                         the ids of all replicas here
    DELETE /blocks                         those in the body

Each call needs a ticket that the name node has signed with this node's secret.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import threading
from pathlib import Path

from minicluster.api.hosting import ServiceContext
from minicluster.dfs import chunks, model, replicas
from minicluster.dfs.serving import Exchange, Hangup, serve_http
from minicluster.rpc import tokens

_ROUTE = re.compile(r"/blocks(?:/([0-9]{1,19}))?")
_RIGHTS = {"GET": model.READ, "PUT": model.WRITE}
_COPY_BYTES = 64 * chunks.CHUNK_BYTES
_UNFINISHED = "unfinished_"


async def serve(ctx: ServiceContext) -> None:
    await serve_http(ctx.listener, DataNode(ctx).handle)


class DataNode:
    def __init__(self, ctx: ServiceContext) -> None:
        self._ctx = ctx
        self._folder = ctx.block_dir
        self._appending = threading.Lock()
        self._stamps: dict[int, int] = {}  # Of the latest append to each block.

    def handle(self, http: Exchange) -> None:
        if (caller := http.headers.get("From")) and self._ctx.is_cut_off(caller):
            raise Hangup
        route = _ROUTE.fullmatch(http.route)
        block = int(route[1]) if route and route[1] else None
        right = _RIGHTS.get(http.command, model.MANAGE) if block else model.MANAGE
        if not tokens.same(model.ticket(self._ctx.secret, right, block), http.bearer):
            problem = "This needs a ticket from the name node"
            http.reply_json({"errno": errno.EACCES, "message": problem}, 401)
            return
        http.trust()
        if block is None:
            (self._delete if http.command == "DELETE" else self._list)(http)
        else:
            {"GET": self._read, "PUT": self._write, "POST": self._copy}[http.command](http, block)

    def _read(self, http: Exchange, block: int) -> None:
        start, end = int(http.query["start"]), int(http.query["end"])
        with open(chunks.open_replica(self._file(block), end), "rb", 0) as file:
            http.reply(length=end - start)
            if (
                http.connection.sendfile(file, len(chunks.HEADER) + start, end - start)
                < end - start
            ):
                raise Hangup

    def _write(self, http: Exchange, block: int) -> None:
        if start := int(http.query["start"]):
            self._append(http, block, start, int(http.query["stamp"]))
        else:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            with open(self._file(block), "xb") as file:
                try:
                    file.write(chunks.HEADER)
                    file.writelines(http.body)
                    file.flush()
                except BaseException:
                    Path(file.name).unlink(missing_ok=True)
                    raise
        http.reply()

    def _append(self, http: Exchange, block: int, start: int, stamp: int) -> None:
        """An append that was given up may still arrive, and must not spoil a later one."""
        with open(chunks.open_replica(self._file(block), start, os.O_RDWR), "wb") as file:
            file.seek(len(chunks.HEADER) + start)
            for piece in http.body:
                with self._appending:
                    if self._stamps.get(block, stamp) > stamp:
                        raise Hangup
                    self._stamps[block] = stamp
                    file.write(piece)
                    file.flush()

    def _copy(self, http: Exchange, block_id: int) -> None:
        ctx, block = self._ctx, model.Block.from_json(http.read_json())
        os.makedirs(self._folder, 0o700, exist_ok=True)
        unfinished = Path(self._folder, f"{_UNFINISHED}{os.urandom(8).hex()}")
        site = replicas.Site(ctx.conf, ctx.node, ctx.network, tick=http.keep_waiting)
        encoder = chunks.Encoder(block_id)
        outcome: dict[str, object] = {}
        damaged: set[str] = set()
        http.begin_slow_json()
        try:
            with unfinished.open("wb") as file:
                file.write(chunks.HEADER)
                for start in range(0, block.length, _COPY_BYTES):
                    end = min(start + _COPY_BYTES, block.length)
                    data = replicas.read(site, block, start, end, damaged.add)
                    file.write(b"".join(encoder.encode(memoryview(data))))
                    http.keep_waiting()
            unfinished.replace(self._file(block_id))
        except OSError as error:
            outcome["problem"] = str(error)
        finally:
            unfinished.unlink(missing_ok=True)
        http.end_slow_json(outcome | {"damaged": sorted(damaged)})

    def _list(self, http: Exchange) -> None:
        for left_by_a_crash in Path(self._folder).glob(f"{_UNFINISHED}*"):
            left_by_a_crash.unlink(missing_ok=True)
        ids = (path.name.removeprefix("blk_") for path in Path(self._folder).glob("blk_*"))
        http.reply_json([int(id) for id in ids if id.isdecimal()])

    def _delete(self, http: Exchange) -> None:
        for block in http.read_json():
            self._stamps.pop(block, None)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._file(int(block)))
        http.reply_json({})

    def _file(self, block: int) -> str:
        return chunks.file_of(self._folder, block)
