"""Running kernels side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def all_cores() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says fewer."""
    return int(numba.config.NUMBA_NUM_THREADS)


def slices(length: int, least: int, threads: int | None = None) -> list[slice]:
    """Even parts of range(length): one per thread, but none shorter than `least`."""
    count = max(1, min(threads or all_cores(), length // max(least, 1)))
    return [slice(*ends) for ends in pairwise(length * part // count for part in range(count + 1))]


def each(work: Callable[[Item], Result], items: Sequence[Item], pool: Executor | None = None) -> list[Result]:
    """Do the work for all items at once, the first on this thread."""
    if len(items) == 1:
        return [work(items[0])]
    if pool is None:
        with ThreadPoolExecutor(len(items) - 1) as pool:
            return each(work, items, pool)
    others = [pool.submit(work, item) for item in items[1:]]
    return [work(items[0]), *(other.result() for other in others)]
