"""Running sums with little noise: release the square root of the running-sum matrix (Fichtenberger et al. 2023)."""

import functools

import numpy as np

from hedgerow_core import Floats, Ints, Layout


@functools.lru_cache
def code(cells: int) -> Ints:
    """Scaled and rounded so that no column is longer than 1."""
    root = np.cumprod(np.r_[1, 1 - 0.5 / np.arange(1, cells)])
    return _lower_toeplitz(np.floor(Layout.CODE_STEPS * root / np.linalg.norm(root))).astype(np.int64)


@functools.lru_cache
def decoder(cells: int) -> Floats:
    """The matrix that turns what `code` releases into running sums."""
    taps, column = code(cells)[:, 0] / Layout.CODE_STEPS, np.zeros(cells)
    for i in range(cells):
        column[i] = (1 - taps[i:0:-1] @ column[:i]) / taps[0]
    return _lower_toeplitz(column)


def deviation(cells: int) -> float:
    """The standard deviation of the last and noisiest running sum, for unit noise on each released value."""
    return float(np.linalg.norm(decoder(cells)[-1]))


def running_sums(coded: Floats, sigma: float) -> tuple[Floats, Floats, float]:
    """From each group's coded counts by falling cell: the users above each edge and in all, and the latter's noise."""
    running = coded @ decoder(coded.shape[1]).T
    return running[:, -2::-1], running[:, -1], sigma * deviation(coded.shape[1])


def _lower_toeplitz(column: Floats) -> Floats:
    return np.tril(column[np.subtract.outer(np.arange(len(column)), np.arange(len(column)))])
