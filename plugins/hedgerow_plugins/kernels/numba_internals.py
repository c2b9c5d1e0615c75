"""The only uses of numba's private API: its disk cache, and its compiler's events. They bound numba's version."""

import contextlib
import functools
import gc
import hashlib
import inspect
import logging
import sys
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys


def cache_on_disk(kernel: Any) -> None:
    # With nowhere to write, numba refuses to cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        kernel._cache = _KernelCache(kernel.py_func)


def awaits_caching(kernel: Any) -> bool:
    """Whether the kernel has a place on disk, but no machine code there or in this process."""
    with contextlib.suppress(Exception):
        return not (kernel.signatures or kernel._cache._cache_file._load_index())
    return False


class _LabelledFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Machine code says what it was compiled from. numba writes the index first and reuses the files' names, so after
    a process was ended, or two saved at once, the index can point at the code of another source or signature.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[2] if found and found[:2] == (self._source_stamp, key) else None


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _LabelledFiles

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """numba watches only a kernel's own file, though the kernels that it calls are compiled into it."""
        return *super()._index_key(signature, codegen), *_called_sources(self._py_func.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Machine code needs only the runtime. numba would first import all that it can compile, a fifth of a start."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file fails to unpickle in almost any way
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """If the disk is full, or a damaged index cannot be replaced, the next start compiles again."""
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


@functools.cache
def _called_sources(module: str) -> tuple[str, ...]:
    """A digest of each other file whose kernels this one calls, directly or not."""
    kernels = (value for value in vars(sys.modules[module]).values() if isinstance(value, Dispatcher | _Intrinsic))
    homes = sorted({kernel.__module__ for kernel in kernels} - {module})
    own = (hashlib.sha256(inspect.getsource(sys.modules[home]).encode()).hexdigest() for home in homes)
    return *own, *(digest for home in homes for digest in _called_sources(home))


@functools.cache
def _announce() -> None:
    logging.getLogger("hedgerow").warning("hedgerow is compiling its kernels; later runs reuse them.")


class _Listener(event.Listener):  # type: ignore[misc]
    """Announces that our kernels are compiled, and meanwhile pauses the garbage collector, which takes an eighth of
    the time. numba lets only one thread compile at a time.
    """

    def __init__(self) -> None:
        self._paused: list[bool] = []

    def on_start(self, compilation: Any) -> None:
        if ours := compilation.data["dispatcher"].py_func.__module__.startswith("hedgerow_plugins."):
            _announce()
        self._paused.append(ours and gc.isenabled())
        if self._paused[-1]:
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if self._paused and self._paused.pop():
            gc.enable()


event.register("numba:compile", _Listener())
