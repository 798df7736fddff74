import os
import queue
import sys
import threading

import pytest
from support.connectors import SinkRun

from minicluster.api.sinks import TextSink

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs posix_fadvise")
CONF = {"minicluster.sink.cached-size": 4096}


def test_a_large_part_leaves_the_cache_without_waiting_for_the_disk(tmp_path, staging, monkeypatch):
    advised, disk_is_done = queue.SimpleQueue(), threading.Event()

    def slow_advice(fd, *advice):
        advised.put(advice)
        disk_is_done.wait()

    monkeypatch.setattr(os, "posix_fadvise", slow_advice)

    def write(out):
        out.write("x" * 50_000)
        assert advised.get(timeout=30) == (4096, 0, os.POSIX_FADV_DONTNEED)
        out.write_all(("x" * 2**20, None) for _ in range(20))

    try:
        SinkRun(TextSink(tmp_path / "out"), staging, conf=CONF).task(write).commit()
    finally:
        disk_is_done.set()
    assert advised.empty()
    assert (tmp_path / "out/part-00000").stat().st_size == 50_001 + 20 * (2**20 + 1)
