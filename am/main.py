"""The entry of the master's container."""

from __future__ import annotations

import os
import threading
from functools import partial

from am.backends.cluster import ClusterBackend
from am.backends.server import MasterServer
from am.shell.loop import ThreadLoop
from am.shell.master import Master
from minicluster.api.hosting import ContainerContext
from minicluster.journal.file import JournalWriter
from minicluster.rpc.resource_manager_pb2 import FromMaster


def main(host: ContainerContext) -> None:
    loop = ThreadLoop()
    server = MasterServer(host, loop)
    backend = ClusterBackend(host, server.address)
    journal = JournalWriter(host.history_dir, host.epoch)
    master = Master(host, backend, journal, loop, loop.now(), next(backend.news))
    server.serve(master)

    def follow_resource_manager() -> None:
        backend.forward_news(partial(loop.post, master.application.on_resources))
        os._exit(0 if master.outcome else 1)

    follower = threading.Thread(target=follow_resource_manager, daemon=True)
    follower.start()
    loop.run(master)
    server.wait_until_client_has_heard()
    backend.request(FromMaster(finish=master.outcome))
    follower.join()
