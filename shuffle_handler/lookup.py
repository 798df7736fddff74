"""Look into a published output, for the handler and for a consumer on the same node."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable

from shuffle_handler.blocks import Damaged
from shuffle_handler.index import Index, IndexCache
from shuffle_handler.protocol import INDEX

ReadAt = Callable[[int, int, int], bytes | bytearray]  # Descriptor, offset, length.
_NOT_THE_FILES_FAULT = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def load_index(cache: IndexCache, stem: str, read: ReadAt) -> Index:
    """`stem` is the path of an output's files without their extension."""
    if (index := cache.get(stem)) is not None:
        return index
    fd = os.open(stem + INDEX, os.O_RDONLY)
    try:
        return cache.keep(stem, Index.from_bytes(read(fd, 0, os.fstat(fd).st_size)))
    finally:
        os.close(fd)


def damage(error: Damaged | OSError) -> str:
    """What is wrong with the output. Raises `error` if the trouble is this process's own."""
    if isinstance(error, Damaged):
        return str(error)
    if error.errno in _NOT_THE_FILES_FAULT:
        raise error
    return f"{error.filename or 'its data file'} cannot be read: {error.strerror}"
