"""Look into published outputs, for the handler and for a consumer on the same node."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator

from shuffle_handler.blocks import Damaged
from shuffle_handler.index import Index, IndexCache
from shuffle_handler.protocol import DATA, FAILED, INDEX, Found, Request

ReadAt = Callable[[int, int, int], bytes | bytearray]  # Descriptor, offset, length.
_NOT_THE_FILES_FAULT = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def find(
    cache: IndexCache, folder: str, request: Request, read: ReadAt, holds: Callable[[int], bool]
) -> Iterator[Found]:
    """What `request` asks for. A range is read if `holds(length)`."""
    outputs, partitions, keys = request
    for name in outputs:
        stem = f"{folder}/{name}"
        try:
            index = cache.get(stem) or _load_index(cache, stem, read)
            offset, length = index.locate(partitions, keys)
            content = None
            if holds(length):
                fd = os.open(stem + DATA, os.O_RDONLY)
                try:
                    content = read(fd, offset, length)
                finally:
                    os.close(fd)
            elif os.stat(stem + DATA).st_size < offset + length:
                raise Damaged(f"its data file ends before byte {offset + length}")
        except (Damaged, OSError) as error:
            reason = damage(error).encode(errors="replace")
            yield 0, FAILED, len(reason), reason
        else:
            yield index.salt, offset, length, content


def _load_index(cache: IndexCache, stem: str, read: ReadAt) -> Index:
    """`stem` is the path of an output's files without their extension."""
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
