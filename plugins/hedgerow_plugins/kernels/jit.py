"""How a loop becomes a kernel."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from hedgerow_plugins.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, boundscheck: bool = False) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=not boundscheck, error_model="numpy", boundscheck=boundscheck)(function)
    # With nowhere to write, numba refuses to cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def checked_kernel(function: Function) -> Function:
    """A kernel that raises IndexError where another would read past an array's end.

    These are for small arrays, so they keep the GIL: handing it over takes longer than they do.
    """
    return kernel(function, boundscheck=True)


@functools.cache
def _announce() -> None:
    logging.getLogger("hedgerow").warning("hedgerow is compiling its kernels; later runs reuse them.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("hedgerow_plugins."):
            _announce()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
