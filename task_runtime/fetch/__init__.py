"""Carry blocks of buffers from an edge's producers to its consumers. Records are not known here.

A producer fills `new_writer(...)` and calls `publish`. A consumer iterates over a `Fetcher`.
"""

from shuffle_handler.blocks import Block
from shuffle_handler.files import BlockFile, BlockWriter, Cut
from shuffle_handler.index import KeyRange
from task_runtime.fetch.fetcher import Fetcher
from task_runtime.fetch.publishing import new_writer, publish
from task_runtime.fetch.segments import Joining, Segment

__all__ = [
    "Block",
    "BlockFile",
    "BlockWriter",
    "Cut",
    "Fetcher",
    "Joining",
    "KeyRange",
    "Segment",
    "new_writer",
    "publish",
]
