"""Running kernels side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
