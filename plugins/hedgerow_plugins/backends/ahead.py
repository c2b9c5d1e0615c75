"""Compiling on a second core. numba compiles one kernel at a time, and each only once it is called."""

import atexit
import functools
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from numba import b1, f4, f8, i4, i8, u1, u2, u4
from numba.types import Array

from hedgerow_plugins.clipping import bounds, histograms, products
from hedgerow_plugins.kernels import branching, lookup, sweeping
from hedgerow_plugins.kernels.numba_internals import awaits_caching
from hedgerow_plugins.kernels.threads import all_cores

_TREE = i4[::1], f4[::1], i4[::1], b1[::1], i4[::1], b1[:, ::1]
_GRID = f4[::1], i8[::1]
_SHORTS = Array(u2, 2, "C", readonly=True)
# These are the slowest to compile of those that a default private fit needs after its first counts.
LATE_KERNELS: list[tuple[Any, tuple[Any, ...]]] = [
    (products.add_products, (f4[:, ::1], f8[::1], f4[:, ::1], f8[::1], f8[:, :, ::1], f8[:, ::1])),
    (branching.add_branches, (*_TREE, i4[::1], i8[:, ::1], b1[:, ::1], *_GRID, b1[::1])),
    (sweeping.plan_moves, (*_TREE, *_GRID, i4[:, ::1], i4[::1])),
    (histograms.sum_by_cell, (i8[:, ::1], i4[::1], _SHORTS, u4[::1], i8, i8[:, :, ::1])),
    (sweeping.sweep_forest, (f4[:, ::1], *_GRID, u1[:, ::1], i8[:, ::1], i4[:, ::1], f8[::1], f8[:, ::1])),
    (histograms.sum_by_column, (i8[:, ::1], i4[::1], u1[:, ::1], i8[::1], i8, i8[:, :, ::1])),
    (lookup.regroup, (u1[:, ::1], i8[::1], i8[:, ::1])),
]
_SCRIPT = f"from {__name__} import LATE_KERNELS\nfor kernel, signature in LATE_KERNELS: kernel.compile(signature)"


@functools.cache
def compile_ahead() -> "subprocess.Popen[bytes] | None":
    """Before the first private fit after installing, start a process that puts the late kernels in the disk cache.

    Nothing waits for it: a fit compiles for itself whatever it does not find there.
    """
    can_start = all_cores() > 1 and sys.executable and not getattr(sys, "frozen", False)
    if can_start and awaits_caching(bounds.row_lengths):
        with suppress(OSError):
            quiet, environment = subprocess.DEVNULL, os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _SCRIPT], stdin=quiet, stdout=quiet, stderr=quiet, env=environment
            )
            atexit.register(process.wait)
            atexit.register(process.terminate)
            return process
    return None
