"""How a loop becomes a kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hedgerow_plugins.kernels.numba_internals import cache_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    return _compiled(function, nogil=True, boundscheck=False)


def checked_kernel(function: Function) -> Function:
    """A kernel that raises IndexError where another would read past an array's end.

    These are for small arrays, so they keep the GIL: handing it over takes longer than they do.
    """
    return _compiled(function, boundscheck=True)


def inner(function: Function) -> Function:
    """A function that only kernels call, which spares compiling a way in from Python.

    It can make no array, and so need not count the references to any, which takes as long as a short loop does.
    """
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def _compiled(function: Function, **options: bool) -> Function:
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    cache_on_disk(compiled)
    return cast(Function, compiled)
