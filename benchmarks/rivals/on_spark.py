"""PySpark's RDDs, on two executor JVMs of one core. It needs Java."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyspark
from pyspark.core.rdd import portable_hash

from benchmarks.rivals.work import SLOTS, Shuffle

_SETTINGS = {
    "spark.master": f"local-cluster[{SLOTS},1,4096]",
    "spark.app.name": "rival",
    "spark.driver.host": "127.0.0.1",
    "spark.executor.memory": "4g",
    "spark.locality.wait": "0",
    "spark.log.level": "ERROR",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.scheduler.minRegisteredResourcesRatio": "1.0",
    "spark.shuffle.compress": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


class Engine:
    def __init__(self) -> None:
        # Its workers write below their home, which would be the installed package.
        (home := Path.cwd() / "spark").mkdir()
        for name in "bin", "jars", "python":
            (home / name).symlink_to(Path(pyspark.__path__[0], name))
        os.environ.update(
            SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable
        )
        self._context = pyspark.SparkContext(conf=pyspark.SparkConf().setAll(_SETTINGS.items()))

    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        return finish(self._context.parallelize(list(items), SLOTS).map(function).collect())

    def shuffle(self, job: Shuffle) -> list[Any]:
        own = job.partitioner
        place = portable_hash if own is None else lambda key: own(key, job.reducers)
        pairs = self._context.parallelize(range(job.maps), job.maps).flatMap(job.emit)
        parts = pairs.partitionBy(job.reducers, place)
        return list(parts.mapPartitions(lambda part: [job.reduce(part)]).collect())

    def close(self) -> None:
        self._context.stop()
