"""How long rows and users are once their histograms are coded. Part of the clipping that privacy rests on."""

from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Floats, HedgerowError, Ints, Layout
from hedgerow_plugins.kernels import coded, lookup
from hedgerow_plugins.kernels.vectors import padded

MOST_GAIN = 16  # short codes let values past the bound, but only this far, so that they fit their integers
_LARGEST_CODE = 2**31
_CHUNK = 4096  # rows
_FEW_ROWS, _FEW_PAIRS = 12, 2**21  # with more rows in a user, or pairs of cells in all, pairs would cost too much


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
            self._products = coded.pair_products(
                self._cells, starts, self._few, np.array(self._sizes), own, self._joint
            )
        squares, sizes = coded.paired_squares(lanes, self.gains, starts, self._few, self._products), np.diff(starts)
        if len(large := np.flatnonzero(sizes > self._few)):
            squares[large] = self._summed_squares(lanes, starts[large], sizes[large])
        return squares

    def _summed_squares(self, lanes: Floats, firsts: Ints, sizes: Ints) -> Floats:
        """A few thousand rows at a time, so that the work stays in the cache."""
        squares, ends = np.zeros(len(sizes)), np.append(0, sizes.cumsum())
        cuts = np.unique([*ends.searchsorted(np.arange(0, ends[-1], _CHUNK)), len(sizes)])
        for first, last in pairwise(cuts):
            starts = ends[first : last + 1] - ends[first]
            rows = np.arange(starts[-1]) + np.repeat(firsts[first:last] - starts[:-1], sizes[first:last])
            values, held = lanes.take(rows, axis=1), self._cells.take(rows, axis=0)
            by_histogram = zip(np.ascontiguousarray(held.T), self._own, strict=True)
            for cells, columns in (*by_histogram, (np.arange(len(rows)), self._joint_columns(held))):
                if columns.size:
                    squares[first:last] += coded.summed_squares(values, cells, columns, starts)
        return squares

    def _joint_columns(self, cells: Array) -> Floats:
        return lookup.sum_vectors(cells, lookup.offsets(self._sizes), self._joint)
