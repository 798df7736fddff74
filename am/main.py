"""The entry of the master's container."""

from __future__ import annotations

import os
import threading
from functools import partial

from am.backends.base import session_conf
from am.backends.cluster import ClusterBackend
from am.backends.server import MasterServer
from am.shell.loop import ThreadLoop
from am.shell.master import Master
from minicluster.api.config import locality, testing
from minicluster.api.hosting import ContainerContext
from minicluster.fs import hdfs
from minicluster.journal.file import JournalWriter
from minicluster.journal.shared import SharedJournalWriter
from minicluster.rpc.resource_manager_pb2 import FromMaster


def main(host: ContainerContext) -> None:
    loop = ThreadLoop()
    server = MasterServer(host, loop)
    backend = ClusterBackend(host, server.address)
    conf = session_conf(host)
    hdfs.use_in_container(host, conf)
    journal = _open_journal(host, conf[locality.JOURNAL_DIR])
    master = Master(host, backend, journal, loop, loop.now(), next(backend.news))
    if wanted := conf[testing.COVERAGE]:
        from minicluster.api.measuring import Measurement

        master.before_telling_of_a_dags_end = Measurement(wanted).save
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


def _open_journal(host: ContainerContext, shared: str) -> JournalWriter:
    if shared:
        return SharedJournalWriter(os.path.join(shared, host.app_id), host.history_dir, host.epoch)
    return JournalWriter(host.history_dir, host.epoch)
