"""The length of what a row or a user adds to histograms that are released through a matrix, their code."""

from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Floats, HedgerowError, Ints, Layout
from hedgerow_plugins.kernels import lookup
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.vectors import DOUBLES, add, load, multiply_add, padded, splat, store, total

_Index = np.uint64
MOST_GAIN = 16  # under a short code a value may pass the bound, but only this far, so that it fits its integer
_LARGEST_CODE = 2**31
_CHUNK = 4096  # rows
_FEW_ROWS, _FEW_PAIRS = 12, 2**21  # beyond these rows in a user, or pairs of cells, summing beats pairing


class Coding:
    """A layout's codes at some rows' cells. It is worked out once, and serves for any values."""

    def __init__(self, cells: Array, layout: Layout) -> None:
        self._cells, self._sizes = np.ascontiguousarray(cells), layout.cells
        for code in (*layout.codes, layout.joint_code):
            if code is not None and not np.abs(code, dtype=np.float64).max(initial=0) < _LARGEST_CODE:
                raise HedgerowError("a statistic's code is too large for its length to be computed exactly")
        self._own = [padded(code.T / Layout.CODE_STEPS) for code in layout.codes]
        joint = np.zeros((0, sum(layout.cells))) if layout.joint_code is None else layout.joint_code
        self._joint = padded(joint.T / Layout.CODE_STEPS)
        self._few = _FEW_ROWS if sum(size**2 for size in layout.cells) <= _FEW_PAIRS else 1
        self._products: Floats | None = None if self._few > 1 else np.zeros(0)
        own = np.concatenate([np.square(columns).sum(axis=1) for columns in self._own])
        squares = lookup.sum_entries(self._cells, lookup.offsets(layout.cells), own[:, None])[:, 0]
        for start in range(0, len(cells), _CHUNK):
            columns = self._joint_columns(self._cells[start : start + _CHUNK])
            squares[start : start + _CHUNK] += np.einsum("ij,ij->i", columns, columns)
        self.gains: Floats = np.maximum(np.sqrt(squares), 1 / MOST_GAIN)  # the lengths of the rows' columns

    def user_squares(self, lanes: Floats, starts: Ints) -> Floats:
        """Each user's squared length, or a little more, once their rows' (width, N) values have cancelled."""
        if self._products is None:
            # Codes are whole steps, so these products are exact in whatever order BLAS adds them up.
            own = np.concatenate([(columns @ columns.T).ravel() for columns in self._own])
            self._products = pair_products(self._cells, starts, self._few, np.array(self._sizes), own, self._joint)
        squares, sizes = paired_squares(lanes, self.gains, starts, self._few, self._products), np.diff(starts)
        if len(large := np.flatnonzero(sizes > self._few)):
            squares[large] = self._summed_squares(lanes, starts[large], sizes[large])
        return squares

    def _summed_squares(self, lanes: Floats, firsts: Ints, sizes: Ints) -> Floats:
        """The squares of users with many rows, a few thousand rows at a time, so that they stay in the cache."""
        squares, ends = np.zeros(len(sizes)), np.append(0, sizes.cumsum())
        cuts = np.unique([*ends.searchsorted(np.arange(0, ends[-1], _CHUNK)), len(sizes)])
        for first, last in pairwise(cuts):
            starts = ends[first : last + 1] - ends[first]
            rows = np.arange(starts[-1]) + np.repeat(firsts[first:last] - starts[:-1], sizes[first:last])
            values, held = lanes.take(rows, axis=1), self._cells.take(rows, axis=0)
            by_histogram = zip(np.ascontiguousarray(held.T), self._own, strict=True)
            for cells, columns in (*by_histogram, (np.arange(len(rows)), self._joint_columns(held))):
                if columns.size:
                    squares[first:last] += summed_squares(values, cells, columns, starts)
        return squares

    def _joint_columns(self, cells: Array) -> Floats:
        return lookup.sum_vectors(cells, lookup.offsets(self._sizes), self._joint)


@kernel
def summed_squares(values: Floats, cells: Array, columns: Floats, starts: Ints) -> Floats:
    """For each user, the squared length of their rows' (width, N) values times their cells' padded columns, added."""
    squares, width = empty(len(starts) - 1), _Index(columns.shape[1])
    for user in range(len(squares)):
        square = splat(0.0)
        for lane in range(len(values)):
            for k in range(_Index(0), width, _Index(DOUBLES)):
                part = splat(0.0)
                for i in range(_Index(starts[user]), _Index(starts[user + 1])):
                    part = multiply_add(splat(values[lane, i]), load(columns, _Index(cells[i]) * width + k), part)
                square = multiply_add(part, part, square)
        squares[user] = total(square)
    return squares


@kernel
def pair_products(cells: Array, starts: Ints, most: int, sizes: Ints, own: Floats, joint: Floats) -> Floats:
    """The inner products of the columns of any two rows of one user, for the users of up to `most` rows.

    `own` has those of the histograms' own codes, as square tables end to end. `joint` is the joint code, padded.
    """
    count, width = 0, joint.shape[1]
    for user in range(len(starts) - 1):
        rows = starts[user + 1] - starts[user]
        count += rows * (rows - 1) // 2 if rows <= most else 0
    products, columns, at = empty(count), empty((most, width)), 0
    for user in range(len(starts) - 1):
        held = cells[starts[user] : starts[user + 1]]
        for i in range(len(held) if 1 < len(held) <= most else 0):
            for k in range(0, width, DOUBLES):
                column, first = splat(0.0), 0
                for j in range(len(sizes)):
                    column, first = add(column, load(joint, (first + held[i, j]) * width + k)), first + sizes[j]
                store(columns, i * width + k, column)
            for other in range(i):
                terms = splat(0.0)
                for k in range(0, width, DOUBLES):
                    terms = multiply_add(load(columns, i * width + k), load(columns, other * width + k), terms)
                product, first = total(terms), 0
                for j in range(len(sizes)):
                    product += own[_Index(first + held[i, j] * sizes[j] + held[other, j])]
                    first += sizes[j] * sizes[j]
                products[at], at = product, at + 1
    return products


@kernel
def paired_squares(values: Floats, gains: Floats, starts: Ints, most: int, products: Floats) -> Floats:
    """As `summed_squares`, from the lengths of the rows' columns and their `pair_products`.

    Users of more than `most` rows get inf.
    """
    squares = zeros(len(starts) - 1)
    for lane in range(len(values)):
        source, at = values[lane], _Index(0)
        for user in range(len(squares)):
            first, end = _Index(starts[user]), _Index(starts[user + 1])
            if end - first > most:
                squares[user] = np.inf
                continue
            for i in range(first, end):
                along = source[i] * gains[i] * gains[i]
                for other in range(first, i):
                    along += 2 * source[other] * products[at]
                    at += _Index(1)
                squares[user] += source[i] * along
    return squares
