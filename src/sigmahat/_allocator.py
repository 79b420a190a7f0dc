"""Relief from the allocator setting that Dask gives its workers."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LEAST_MAPPED, _MOST_REUSED = 2**17, 2**25  # the range in which glibc adapts


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Let glibc reuse freed arrays inside, and hand them back to the system after.

    Dask sets MALLOC_TRIM_THRESHOLD_ so that workers hold no freed memory. Every
    array past 128 kB is then mapped afresh, which slows small fits by a third.
    """
    setting, glibc = os.environ.get("MALLOC_TRIM_THRESHOLD_", ""), _glibc()
    if glibc is None or not setting.isdigit():
        yield
        return
    glibc.mallopt(_M_MMAP_THRESHOLD, _MOST_REUSED)
    glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _MOST_REUSED)
    try:
        yield
    finally:
        least = int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _LEAST_MAPPED))
        glibc.mallopt(_M_MMAP_THRESHOLD, least)
        glibc.mallopt(_M_TRIM_THRESHOLD, int(setting))
        glibc.malloc_trim(0)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "malloc_trim") else None
