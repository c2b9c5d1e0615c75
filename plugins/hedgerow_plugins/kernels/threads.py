"""Running kernels side by side."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ContextVar[tuple[int, Executor] | None] = ContextVar("shared_pool", default=None)


def all_cores() -> int:
    """The threads of the enclosing `shared_pool` or else the usable cores, unless NUMBA_NUM_THREADS says fewer."""
    current = _pool.get()
    return current[0] if current else int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def shared_pool(threads: int) -> Iterator[None]:
    """Within the block, `each` reuses one pool of this many threads."""
    before = _pool.get()
    with ThreadPoolExecutor(threads) as pool:
        _pool.set((threads, pool))
        try:
            yield
        finally:
            _pool.set(before)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads gain nothing on small matrices, and then spin on the cores that the kernels need."""
    # A fit that starts within another's block must not put that one's limit back when it ends.
    threaded = [library for library in _blas().lib_controllers if library.num_threads > 1]
    with _blas().limit(limits=1) if threaded else nullcontext():
        yield


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def slices(length: int, least: int, threads: int | None = None) -> list[slice]:
    """Even parts of range(length): one per thread, but none shorter than `least`."""
    if (count := length // max(least, 1)) < 2:
        return [slice(0, length)]
    count = min(threads or all_cores(), count)
    return [slice(*ends) for ends in pairwise(length * part // count for part in range(count + 1))]


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Do the work for all items at once, the first on this thread."""
    if len(items) == 1:
        return [work(items[0])]
    current = _pool.get()
    with nullcontext(current[1]) if current else ThreadPoolExecutor(len(items) - 1) as pool:
        others = [pool.submit(work, item) for item in items[1:]]
        return [work(items[0]), *(other.result() for other in others)]
