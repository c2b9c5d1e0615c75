"""Keeping a worker within its memory. These are the only uses of Dask's private API, and they bound its version."""

import ctypes
import mmap
import sys
import tempfile
import weakref
from contextlib import suppress

import dask
import numpy as np
from distributed import get_worker
from distributed.system import MEMORY_LIMIT

from hedgerow_core import Array

MACHINE_MEMORY: int = MEMORY_LIMIT
_HIGHEST = 0.9  # of a worker's limit, if Dask does not spill before that
_SCRATCH = 150e6  # bytes that answering for one partition may take


class MappedArrays:
    """Arrays in temporary files, which take the worker's memory only while a task reads them."""

    def __init__(self) -> None:
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def __contains__(self, array: Array) -> bool:
        return not array.size or (isinstance(array.base, mmap.mmap) and array.base in self._maps)

    def add(self, array: Array) -> Array:
        if not array.size:
            return array.copy()  # an empty view would keep all that it was cut from
        if array in self:
            return array
        with tempfile.TemporaryFile(dir=dask.config.get("temporary-directory")) as file:
            file.write(np.ascontiguousarray(array).data)
            file.flush()
            self._maps.add(mapped := mmap.mmap(file.fileno(), 0))
        return np.ndarray(array.shape, array.dtype, mapped)

    def release(self) -> None:
        if sys.platform != "win32":
            for mapped in self._maps:
                mapped.madvise(mmap.MADV_DONTNEED)


def trim() -> None:
    """Give back the holes in the heap. Only glibc needs asking."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def near_limit(part: float = 1.0) -> bool:
    """Whether this worker is past this part of the memory at which each of its threads can still take a partition."""
    worker = get_worker()
    memory = worker.memory_manager
    if not memory.memory_limit:
        return False
    ceiling = memory.memory_limit * (memory.memory_spill_fraction or _HIGHEST) - _SCRATCH * worker.state.nthreads
    if worker.monitor.get_process_memory() > ceiling:
        trim()
    return bool(worker.monitor.get_process_memory() > part * ceiling)
