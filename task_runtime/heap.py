"""Have a container's allocator keep freed memory for the next batch.

By default glibc hands large buffers back to the kernel, and faulting their pages in again can cost
more than all the work on them.
"""

from __future__ import annotations

import ctypes
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_KEPT_BYTES = 1 << 30


def keep_freed_memory(container_mb: int) -> None:
    """Up to an eighth of the container. Another C library, or a user's own tuning, is left be."""
    libc = ctypes.CDLL(None)
    tuned = any(name.startswith(("MALLOC_TRIM", "MALLOC_MMAP")) for name in os.environ)
    if hasattr(libc, "gnu_get_libc_version") and not tuned:
        kept = min(container_mb << 20 >> 3, _MOST_KEPT_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, kept)
        # Before version 2.35, more than 32 MiB is refused.
        if not libc.mallopt(_M_MMAP_THRESHOLD, kept // 2):
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
